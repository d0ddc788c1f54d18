"""Months that wait to be closed. A company that has never closed one is not reminded."""

from collections.abc import Sequence

from billing.attention.base import Entry, Horizon, Kind
from billing.calc.months import month_code, month_end, month_name
from billing.calc.terms import DAY
from billing.models.closing import ClosedMonth


def _latest_that_are_behind(horizon: Horizon) -> list[ClosedMonth]:
    latest = ClosedMonth.objects.closed().select_related("company").latest_of_each().values()
    return [month for month in latest if month_end(month.last_day, 1) < horizon.day]


def _describe(latest: Sequence[ClosedMonth], horizon: Horizon) -> list[Entry]:
    return [
        Entry(
            month,
            f"{month.company.reference} {month_code(last_day)}",
            last_day + DAY,
            f"{month_name(last_day)} has ended, and {month.company} has not closed it.",
        )
        for month in latest
        for last_day in [month_end(month.last_day, 1)]
    ]


KINDS = [Kind("month_open", "Months to close", ClosedMonth, _latest_that_are_behind, _describe)]
