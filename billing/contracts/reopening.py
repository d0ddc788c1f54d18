"""The date on each contract before which Billing has nothing to look at."""

from collections.abc import Iterable
from datetime import date

from billing.calc.elsewhere import nearest_period
from billing.calc.lines import Line
from billing.db.contracts import CONTRACTS, LoadedContract


def billing_date_of(line: Line, day: date) -> date:
    """When Billing looks at the time around this day."""
    period = nearest_period(line, day)
    return period.billing_date if period else min(line.start, line.first_bill_date or line.start)


def reopen(touched: Iterable[tuple[LoadedContract, Line, date]]) -> None:
    """Have Billing look again at each line from this day on. The contracts must have been loaded under lock."""
    moved = {}
    for contract, line, day in touched:
        billing_date = billing_date_of(line, day)
        if not contract.is_draft and billing_date < (contract.next_billing_date or date.max):
            contract.next_billing_date = billing_date
            moved[contract.id] = contract
    CONTRACTS.update(list(moved.values()), "next_billing_date")


def reopen_periods(contracts: Iterable[LoadedContract], periods: Iterable[tuple[int, date]]) -> None:
    """The same, by line id."""
    lines = {line.id: (contract, line) for contract in contracts for line in contract.lines}
    reopen((*lines[line_id], day) for line_id, day in periods)


def first_billing_date(lines: Iterable[Line]) -> date | None:
    periods = (line.timeline.nearest(line.start) for line in lines if not line.held)
    return min((period.billing_date for period in periods if period), default=None)
