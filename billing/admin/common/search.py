"""Searching big tables through their indexes, whatever the case and accents."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.db.models import BooleanField, Func, Q, QuerySet, Value
from django.db.models.expressions import RawSQL
from django.db.models.functions import Collate

from background.folding import Folded, folded
from billing.db.spellings import spellings
from billing.models import Account, Contract, Document, NumberSeries, OpenItem, Payment
from billing.models.parties import FOLDED_NAME, WORDS
from billing.receivables.clues import key_prefixes
from billing.receivables.numbers import key_of

MOST_MATCHES = 1000
_RUN = re.compile(r"[0-9]+|[^\W\d_]+")


def _some(records: QuerySet[Any], column: str = "pk") -> list[int]:
    return list(records.values_list(column, flat=True)[: MOST_MATCHES + 1])


class Beginning:
    """The records of a model in which a field begins with some text."""

    def __init__(self, model: Any, field: str, texts: list[str]) -> None:
        self.field, self.texts, self.ids = field, sorted(texts), list[int]()
        self._filled = ~Q(**{field: ""})  # as the partial indexes have it
        for text in self.texts:
            if len(self.ids) <= MOST_MATCHES:
                self.ids += _some(model.objects.filter(self._filled, self._with(text)).order_by(field))

    @classmethod
    def of(cls, model: Any, field: str, term: str) -> "Beginning":
        return cls(model, field, spellings(model, field, term))

    def _with(self, text: str) -> Q:
        return Q(**{f"{self.field}__startswith": text})

    @property
    def match(self) -> Q:
        if len(self.ids) <= MOST_MATCHES:
            return Q(pk__in=self.ids)
        # The bounds let the index be read in its order.
        bounds = Q(**{f"{self.field}__range": (self.texts[0], self.texts[-1] + chr(0x10FFFF))})
        return self._filled & bounds & Q(*map(self._with, self.texts), _connector=Q.OR)


@dataclass
class Search:
    """One search, with what its list must know of how it went."""

    term: str
    index_order: Any = None  # in which an index yields the result, if that is long
    note: str = ""

    def __post_init__(self) -> None:
        self.term = self.term.replace("\0", "").strip()

    def by(self, records: QuerySet[Any], field: str, *, also: Callable[[], Q]) -> QuerySet[Any]:
        """The records whose field begins with the term and, unless those are a great many, what `also` matches."""
        return self._among(records, Beginning.of(records.model, field, self.term), also)

    def _among(self, records: QuerySet[Any], beginning: Beginning, also: Callable[[], Q]) -> QuerySet[Any]:
        if len(beginning.ids) <= MOST_MATCHES:
            return records.filter(beginning.match | also())
        self._only_by(beginning.field, "number" if beginning.field == "key" else beginning.field)
        return records.filter(beginning.match)

    def _only_by(self, order: Any, what: str) -> None:
        self.index_order = order
        self.note = f"More than {MOST_MATCHES:,} have a {what} that begins so, and only those are listed."

    def accounts(self, accounts: QuerySet[Account]) -> QuerySet[Account]:
        if len(named := self._named()) > MOST_MATCHES:
            self._only_by(FOLDED_NAME, "name")
            return self._by_name(accounts)
        return self.by(accounts, "reference", also=lambda: Q(pk__in=named + self._limited(Account, self._worded())))

    def account_ids(self) -> list[int]:
        return self._referred(Account, *self._named(), *self._worded())

    def contract_ids(self) -> list[int]:
        return self._referred(Contract)

    def payment_ids(self) -> list[int]:
        return self._referred(Payment)

    def items(self, items: QuerySet[OpenItem], *, also: Callable[[], Q]) -> QuerySet[OpenItem]:
        """By number, with any punctuation or none, and with or without the letters that it begins with."""
        return self._among(items, self._keys(), lambda: Q(document__in=self._by_serial()) | also())

    def item_ids(self) -> list[int]:
        by_serial = _some(OpenItem.objects.filter(document__in=self._by_serial()))
        return [*self._limited(Document, self._keys().ids), *by_serial]

    def document_ids(self) -> list[int]:
        """Complete ones, as their open items are found."""
        items = OpenItem.objects.filter(pk__in=self._limited(Document, self._keys().ids)).exclude(document=None)
        return [*_some(items, "document"), *self._by_serial()]

    def _keys(self) -> Beginning:
        key = key_of(self.term)
        keys = [key] if any(map(str.isdigit, key)) else []
        if key[:1].isdigit():
            led = [prefix + key for prefix in key_prefixes() if prefix]
            if self.term.isdecimal():  # 2 does not mean all that begins with INV-2027.
                led = list(OpenItem.objects.exclude(key="").filter(key__in=led).values_list("key", flat=True))
            keys += led
        return Beginning(OpenItem, "key", list(set(keys)))

    def _by_serial(self) -> list[int]:
        """123, INV-123 and 2027/123 all find INV-2027-000123."""
        wanted = _parts(self.term)
        if not (serials := [part for part in wanted if part.isdecimal() and len(part) < 19][-3:]):
            return []
        series = list(NumberSeries.objects.values_list("pk", flat=True))
        numbers = Document.objects.filter(series__in=series, serial__in=serials).values_list("pk", "number", "serial")
        return [key for key, number, serial in numbers if {*wanted} <= {*_parts(number), str(serial)}]

    def _referred(self, model: Any, *others: int) -> list[int]:
        """However many match, a record whose whole reference is the term is never left out."""
        beginning = Beginning.of(model, "reference", self.term)
        found = self._limited(model, list({*beginning.ids, *others}))
        return found or _some(model.objects.filter(reference__in=beginning.texts))

    def _by_name(self, accounts: QuerySet[Account]) -> QuerySet[Account]:
        return accounts.alias(folded=FOLDED_NAME).filter(folded__startswith=Collate(Folded(Value(self.term)), "C"))

    def _named(self) -> list[int]:
        return _some(self._by_name(Account.objects.all()).order_by(FOLDED_NAME)) if folded(self.term) else []

    def _worded(self) -> list[int]:
        """Every word of the term is in the name or the e-mail address. The last may be unfinished."""
        words = RawSQL("(NULLIF(plainto_tsquery('simple', %s)::text, '') || ':*')::tsquery", [folded(self.term)])
        has_words = Func(WORDS, words, function="", arg_joiner=" @@ ", output_field=BooleanField())
        return _some(Account.objects.filter(has_words))

    def _limited(self, model: Any, ids: list[int]) -> list[int]:
        """Too many are left out, and the list says so: some of them, taken for all, would make a wrong bulk action."""
        if len(ids) <= MOST_MATCHES:
            return ids
        kind = model._meta.verbose_name_plural
        self.note = f"More than {MOST_MATCHES:,} {kind} match, so they were left out, bar an exact match. Type more."
        return []


def _parts(number: str) -> list[str]:
    """Its runs of letters and of digits, the latter with no zeros before them."""
    return [run.lstrip("0") or "0" for run in _RUN.findall(folded(number))]
