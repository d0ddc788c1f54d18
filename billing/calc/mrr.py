"""How monthly recurring revenue moves."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from decimal import Decimal
from enum import StrEnum
from typing import NamedTuple

from billing.calc.figures import monthly_value
from billing.calc.lines import BillingType, Line
from billing.calc.money import ZERO
from billing.calc.months import month_end
from billing.calc.terms import DAY


class Move(StrEnum):
    NEW = "new"
    EXPANSION = "expansion"
    CONTRACTION = "contraction"
    CHURN = "churn"
    REACTIVATION = "reactivation"


class Movement(NamedTuple):
    """Of one account's MRR in one currency, from the end of the month before to the end of this."""

    last_day: date
    kind: str
    before: Decimal
    after: Decimal


def mrr_steps(lines: Iterable[Line]) -> Iterator[tuple[date, Decimal]]:
    """Each day on which a line's monthly value changes, and by how much."""
    for line in lines:
        if line.billing_type != BillingType.RECURRING or line.cancelled:
            continue
        value, term = ZERO, line.charge_term or line.billing_term
        for version in line.versions:
            if not line.end or version.starts <= line.end:
                before, value = value, monthly_value(version.price, term, line.places)
                yield max(version.starts, line.start), value - before
        if line.end:
            yield line.end + DAY, -value


def monthly_changes(lines: Iterable[Line], through: date, closed: date | None, stored: Decimal) -> dict[date, Decimal]:
    """By month, for those after the `closed` one, which `stored` this MRR. A late fact falls into the first of them."""
    changes: dict[date, Decimal] = defaultdict(Decimal)
    first = month_end(closed, 1) if closed else date.min
    changes[first] -= stored
    for day, step in mrr_steps(lines):
        changes[max(month_end(day), first)] += step
    return {month: change for month, change in changes.items() if change and month <= through}


def movements(changes: Mapping[date, Decimal]) -> Iterator[Movement]:
    """From all the changes that an account's MRR has had, by month."""
    before, is_known = ZERO, False
    for month, change in sorted(changes.items()):
        if change:
            yield Movement(month, _kind(before, before + change, is_known).value, before, before + change)
            before, is_known = before + change, True


def _kind(before: Decimal, after: Decimal, is_known: bool) -> Move:
    if not before:
        return Move.REACTIVATION if is_known else Move.NEW
    if not after:
        return Move.CHURN
    return Move.EXPANSION if after > before else Move.CONTRACTION
