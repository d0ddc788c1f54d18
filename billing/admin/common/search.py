"""Searching big tables through their indexes: by the beginning of a reference, and by account."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.db.models import BooleanField, Func, Q, QuerySet, Value
from django.db.models.expressions import RawSQL
from django.db.models.functions import Upper

from billing.models import Account, Contract
from billing.models.parties import NAME_IN_CAPITALS, WORDS

MOST_MATCHES = 1000


def _some(records: QuerySet[Any]) -> list[int]:
    return list(records.values_list("pk", flat=True)[: MOST_MATCHES + 1])


@dataclass
class Search:
    """One search, with what its list must know of how it went."""

    term: str
    index_order: Any = None  # in which an index yields the result, if that is long
    note: str = ""

    def by(self, records: QuerySet[Any], field: str, *, also: Callable[[], Q]) -> QuerySet[Any]:
        """The records whose field begins with the term and, unless those are a great many, what `also` matches."""
        match, ids = self._beginning(records.model, field)
        if len(ids) > MOST_MATCHES:
            self.index_order = field
            return records.filter(match)
        return records.filter(Q(pk__in=ids) | also())

    def accounts(self, accounts: QuerySet[Account]) -> QuerySet[Account]:
        everyone = Account.objects.all()
        if len(named := _some(self._by_name(everyone).order_by(NAME_IN_CAPITALS))) > MOST_MATCHES:
            self.index_order = NAME_IN_CAPITALS
            return self._by_name(accounts)
        return self.by(accounts, "reference", also=lambda: Q(pk__in=named + self._limited(self._by_words(everyone))))

    def account_ids(self) -> list[int]:
        inner = Search(self.term)
        accounts = inner.accounts(Account.objects.all())
        self.note = inner.note or self.note
        return self._found(accounts.order_by(inner.index_order) if inner.index_order else accounts)

    def contract_ids(self) -> list[int]:
        match, _ = self._beginning(Contract, "reference")
        return self._found(Contract.objects.filter(match).order_by("reference"))

    def _beginning(self, model: Any, field: str) -> tuple[Q, list[int]]:
        """As typed or, if that finds nothing, in capitals."""
        for spelling in dict.fromkeys([self.term, self.term.upper()]):
            match = Q(**{f"{field}__startswith": spelling}) & ~Q(**{field: ""})
            if ids := _some(model.objects.filter(match).order_by(field)):
                break
        return match, ids

    def _by_name(self, accounts: QuerySet[Account]) -> QuerySet[Account]:
        return accounts.alias(capitals=NAME_IN_CAPITALS).filter(capitals__startswith=Upper(Value(self.term)))

    def _by_words(self, accounts: QuerySet[Account]) -> QuerySet[Account]:
        """Every word of the term is in the name or the e-mail address. The last may be unfinished."""
        words = RawSQL("(NULLIF(plainto_tsquery('simple', %s)::text, '') || ':*')::tsquery", [self.term])
        return accounts.filter(Func(WORDS, words, function="", arg_joiner=" @@ ", output_field=BooleanField()))

    def _limited(self, records: QuerySet[Any]) -> list[int]:
        """Too many are left out, and the list says so: some of them, taken for all, would make a wrong bulk action."""
        if len(ids := _some(records)) <= MOST_MATCHES:
            return ids
        kind = records.model._meta.verbose_name_plural
        self.note = (
            f"More than {MOST_MATCHES:,} {kind} match, so they were left out. Type more of the name or reference."
        )
        return []

    def _found(self, records: QuerySet[Any]) -> list[int]:
        """A whole reference means that record, however many others begin with it."""
        exact = _some(records.model.objects.filter(reference__in=[self.term, self.term.upper()]))
        return exact or self._limited(records)
