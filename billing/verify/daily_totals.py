"""The totals behind Home's charts agree with the documents and the contracts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal

from django.db.models import Sum

from billing.contracts.daily_totals import Amounts
from billing.db.sql import Row
from billing.models import Company, DailyTotal, Document
from billing.models.summaries import Figure


def billed_faults() -> Iterator[str]:
    documents = Document.objects.filter(status=Document.Status.COMPLETE).values_list("company", "currency", "date")
    return _differences(Figure.BILLED, documents.annotate(Sum("net")), "documents")


def mrr_faults(mrr: Amounts) -> Iterator[str]:
    """`mrr` is what the lines of all contracts give."""
    return _differences(Figure.MRR, ((*key, amount) for key, amount in mrr.items()), "contracts")


def _differences(figure: Figure, right: Iterable[Row], source: str) -> Iterator[str]:
    gaps: Amounts = defaultdict(Decimal)
    stored = DailyTotal.objects.filter(figure=figure).values_list("company", "currency", "day", "amount")
    for sign, rows in ((1, stored), (-1, right)):
        for company_id, currency, day, amount in rows:
            gaps[company_id, currency, day] += sign * amount
    for company_id, currency, day in sorted(key for key, gap in gaps.items() if gap):
        company = Company.objects.get(pk=company_id).reference
        yield f"Company {company}: the chart “{figure.label}” is not what its {source} give in {currency} on {day}."
