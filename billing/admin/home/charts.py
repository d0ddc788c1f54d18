"""The home page's charts. They read daily totals, so they cost the same for any size of book."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from django.db.models import DateField, Model, Sum
from django.db.models.functions import Cast, TruncMonth

from billing.admin.common.bars import Bar, bars
from billing.calc.money import ZERO
from billing.calc.months import month_end, month_ends
from billing.closing import mrr
from billing.models import Contract, DailyTotal, Document

MONTHS = 13

ByMonth = Mapping[str, Mapping[date, Decimal]]  # by currency first


def _by_month(figure: str, since: date, through: date) -> ByMonth:
    totals = DailyTotal.objects.filter(figure=figure, day__range=(since, through))
    found: dict[str, dict[date, Decimal]] = defaultdict(dict)
    month = Cast(TruncMonth("day"), DateField())
    for currency, first_day, amount in totals.values_list("currency", month).annotate(Sum("amount")):
        found[currency][month_end(first_day)] = amount
    return found


def _billed(months: list[date], today: date) -> ByMonth:
    return _by_month(DailyTotal.Figure.BILLED, months[0].replace(day=1), months[-1])


def _mrr(months: list[date], today: date) -> ByMonth:
    """A closed month shows what its close stored."""
    final, found = mrr.final_through(), defaultdict[str, dict[date, Decimal]](dict)
    for currency, changes in _by_month(DailyTotal.Figure.MRR, date.min, today).items():
        for month in (month for month in months if month > final):
            found[currency][month] = sum((change for day, change in changes.items() if day <= month), ZERO)
    for closed in mrr.report(months[0], final) if final >= months[0] else ():
        found[closed.currency][closed.last_day] = closed.closing
    return found


class Chart(NamedTuple):
    name: str
    label: str
    description: str
    reveals: type[Model]
    amounts: Callable[[list[date], date], ByMonth]

    def draw(self, today: date) -> dict[str, list[Bar]]:
        """By currency. Each has a scale of its own."""
        months = month_ends(month_end(today, 1 - MONTHS), today)
        return {
            currency: bars({month: amounts.get(month, ZERO) for month in months}, currency)
            for currency, amounts in sorted(self.amounts(months, today).items())
            if any(amounts.values())
        }


CHARTS = (
    Chart("chart_billed", "Billed per month", "Net of complete invoices, less credit notes.", Document, _billed),
    Chart(
        "chart_mrr",
        "Monthly recurring revenue",
        "Of the lines in force at each month's end, and today.",
        Contract,
        _mrr,
    ),
)
