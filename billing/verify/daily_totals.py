"""The totals behind Home's charts agree with the documents and the contracts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from decimal import Decimal

from django.db.models import Sum

from background.keys import batched
from billing.contracts.daily_totals import Amounts, mrr_by_day
from billing.contracts.loading import load_contracts
from billing.db.sql import Row
from billing.models import Company, Contract, DailyTotal, Document
from billing.models.summaries import Figure
from billing.verify.trust import Trust

_CONTRACTS_IN_MEMORY = 1000


def faults(trust: Trust) -> Iterator[str]:
    documents = Document.objects.filter(status=Document.Status.COMPLETE, date__gt=trust.through)
    billed = documents.values_list("company", "currency", "date").annotate(Sum("net"))
    yield from _differences(Figure.BILLED, billed, "documents", after=trust.through)
    if trust.everything:  # It takes every contract again, in one process.
        yield from _differences(Figure.MRR, _changes_of_mrr(), "contracts")


def _changes_of_mrr() -> Iterator[Row]:
    for ids in batched(Contract.objects.values_list("id", flat=True).iterator(), _CONTRACTS_IN_MEMORY):
        yield from ((*key, amount) for key, amount in mrr_by_day(load_contracts(ids).values()).items())


def _differences(figure: Figure, right: Iterable[Row], source: str, after: date = date.min) -> Iterator[str]:
    gaps: Amounts = defaultdict(Decimal)
    stored = DailyTotal.objects.filter(figure=figure, day__gt=after).values_list("company", "currency", "day", "amount")
    for sign, rows in ((1, stored), (-1, right)):
        for company_id, currency, day, amount in rows:
            gaps[company_id, currency, day] += sign * amount
    for company_id, currency, day in sorted(key for key, gap in gaps.items() if gap):
        company = Company.objects.get(pk=company_id).reference
        yield f"Company {company}: the chart “{figure.label}” is not what its {source} give in {currency} on {day}."
