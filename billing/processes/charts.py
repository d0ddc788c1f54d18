"""The figures behind the home page's charts.

A small book is measured as the page is drawn. A big one is measured by a run, whose totals are then the chart.
"""

from calendar import monthrange
from collections.abc import Iterable
from datetime import date
from uuid import uuid4

from django.db import transaction
from django.db.models import Q, QuerySet, Sum

from background.context import Context, Totals
from background.process import Mode, Process, register
from billing.calc.figures import monthly_recurring_revenue
from billing.calc.money import ZERO
from billing.contracts.loading import load_contracts
from billing.db.sql import use_indexes
from billing.models import Contract, ContractLine, Document

MONTHS = 13


def month_ends(today: date) -> list[date]:
    """Of this month, the same month last year, and those between."""
    months = (divmod(today.year * 12 + today.month - 1 - back, 12) for back in reversed(range(MONTHS)))
    return [date(year, month + 1, monthrange(year, month + 1)[1]) for year, month in months]


def month_name(day: date) -> str:
    return f"{day:%Y-%m}"


class Chart(Process):
    """Adds a total for each month and currency."""

    internal, listed = True, False
    modes = (Mode.BATCH,)  # One worker at most is kept from real work.
    source: type[Document | ContractLine]
    small: int
    """Up to this many rows of the source, measuring takes no more than a few hundredths of a second."""
    changed_by: tuple[str, ...]
    """The only processes that move the figures."""

    def measure_now(self, today: date) -> Totals:
        ctx = Context(run_id=uuid4(), run_name="", date=today, params={})
        records = self.start(ctx)
        with transaction.atomic():
            self.execute(ctx, list(records.values_list("pk", flat=True) if isinstance(records, QuerySet) else records))
        return ctx.report.totals


@register
class BilledPerMonth(Chart):
    name = "chart_billed"
    label = "Billed per month"
    description = "Net of complete invoices, less credit notes."
    scope_size = 1
    source, small, changed_by = Document, 30_000, ("complete_billing_document",)

    def start(self, ctx: Context) -> Iterable[str]:
        return [day.isoformat() for day in month_ends(ctx.date)]

    def execute(self, ctx: Context, keys: list[str]) -> None:
        first, last = date.fromisoformat(min(keys)).replace(day=1), date.fromisoformat(max(keys))
        documents = Document.objects.filter(status=Document.Status.COMPLETE, date__range=(first, last))
        for day, currency, net in documents.values_list("date", "currency").annotate(Sum("net")):
            ctx.add(month_name(day), net, currency)


@register
class RecurringRevenue(Chart):
    name = "chart_mrr"
    label = "Monthly recurring revenue"
    description = "Of the lines in force at each month's end, and today."
    model = Contract
    scope_size = 2000
    source, small, changed_by = ContractLine, 1500, ("activate_contracts", "apply_change_requests")

    def start(self, ctx: Context) -> QuerySet[Contract]:
        lasting = Q(end_date=None) | Q(end_date__gte=month_ends(ctx.date)[0])
        return Contract.objects.filter(lasting, start_date__lte=ctx.date).exclude(status=Contract.Status.DRAFT)

    def execute(self, ctx: Context, keys: list[int]) -> None:
        use_indexes()
        days = [(month_name(day), min(day, ctx.date)) for day in month_ends(ctx.date)]
        for contract in load_contracts(keys).values():
            amount, changes = ZERO, min((line.start for line in contract.lines), default=None)
            for month, day in days:
                if changes and changes <= day:
                    amount, changes = monthly_recurring_revenue(contract.lines, day)
                if amount:
                    ctx.add(month, amount, contract.currency)
