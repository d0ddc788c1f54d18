"""Searching big tables through their indexes: by the beginning of a reference, and by account."""

from collections.abc import Callable
from typing import Any

from django.db.models import BooleanField, Func, Q, QuerySet, Value
from django.db.models.expressions import RawSQL
from django.db.models.functions import Upper
from django.http import HttpRequest

from billing.models import Account, Contract
from billing.models.parties import NAME_IN_CAPITALS, WORDS

MOST_MATCHES = 1000


def _some(records: QuerySet[Any]) -> list[int]:
    return list(records.values_list("pk", flat=True)[: MOST_MATCHES + 1])


def _beginning(records: QuerySet[Any], field: str, term: str) -> tuple[Q, list[int]]:
    """As typed or, if that finds nothing, in capitals."""
    for spelling in dict.fromkeys([term, term.upper()]):
        match = Q(**{f"{field}__startswith": spelling}) & ~Q(**{field: ""})
        if ids := _some(records.model.objects.filter(match).order_by(field)):
            break
    return match, ids


def _in_index_order(request: HttpRequest, records: QuerySet[Any], order: Any) -> QuerySet[Any]:
    request.search_order = order  # type: ignore[attr-defined]
    return records if "o" in request.GET else records.order_by(order)


def search_by(
    request: HttpRequest, records: QuerySet[Any], field: str, term: str, *, also: Callable[[], Q]
) -> QuerySet[Any]:
    """The records whose field begins with the term and, unless those are a great many, what `also` matches."""
    match, ids = _beginning(records, field, term)
    if len(ids) > MOST_MATCHES:
        return _in_index_order(request, records.filter(match), field)
    return records.filter(Q(pk__in=ids) | also())


def _by_name(accounts: QuerySet[Account], term: str) -> QuerySet[Account]:
    return accounts.alias(capitals=NAME_IN_CAPITALS).filter(capitals__startswith=Upper(Value(term)))


def _by_words(accounts: QuerySet[Account], term: str) -> QuerySet[Account]:
    """Every word of the term is in the name or the e-mail address. The last may be unfinished."""
    words = RawSQL("(NULLIF(plainto_tsquery('simple', %s)::text, '') || ':*')::tsquery", [term])
    return accounts.filter(Func(WORDS, words, function="", arg_joiner=" @@ ", output_field=BooleanField()))


def search_accounts(request: HttpRequest, accounts: QuerySet[Account], term: str) -> QuerySet[Account]:
    everyone = Account.objects.all()
    if len(named := _some(_by_name(everyone, term).order_by(NAME_IN_CAPITALS))) > MOST_MATCHES:
        return _in_index_order(request, _by_name(accounts, term), NAME_IN_CAPITALS)
    return search_by(
        request,
        accounts,
        "reference",
        term,
        also=lambda: Q(pk__in=named + _limited(request, _by_words(everyone, term))),
    )


def _limited(request: HttpRequest, records: QuerySet[Any]) -> list[int]:
    """Too many are left out, and the list says so: some of them, taken for all, would make a wrong bulk action."""
    if len(ids := _some(records)) <= MOST_MATCHES:
        return ids
    kind = records.model._meta.verbose_name_plural
    note = f"More than {MOST_MATCHES:,} {kind} match, so they were left out. Type more of the name or reference."
    request.search_note = note  # type: ignore[attr-defined]
    return []


def _found(request: HttpRequest, records: QuerySet[Any], term: str) -> list[int]:
    """A whole reference means that record, however many others begin with it."""
    if exact := _some(records.model.objects.filter(reference__in=[term, term.upper()])):
        return exact
    return _limited(request, records)


def account_ids(request: HttpRequest, term: str) -> list[int]:
    accounts = search_accounts(request, Account.objects.all(), term)
    vars(request).pop("search_order", None)
    return _found(request, accounts, term)


def contract_ids(request: HttpRequest, term: str) -> list[int]:
    match, _ = _beginning(Contract.objects.all(), "reference", term)
    return _found(request, Contract.objects.filter(match).order_by("reference"), term)
