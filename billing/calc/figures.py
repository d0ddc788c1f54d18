"""What a contract is worth in all, and by the month."""

from collections.abc import Sequence
from datetime import date
from decimal import Decimal

from billing.calc.elsewhere import changed_periods, gap_to_imported
from billing.calc.lines import BillingType, Line, Price, span
from billing.calc.money import ZERO, round_money
from billing.calc.periods import periods_starting
from billing.calc.terms import DAY, parse_term
from billing.calc.valuation import KeptPolicies, amounts


def total_contract_value(lines: Sequence[Line], kept: KeptPolicies) -> Decimal | None:
    """The sum of the rounded periods, usage aside. None if the contract is open-ended.

    Of time that was billed elsewhere, only what a change has added or taken off counts.
    """
    if span(lines)[1] is None:
        return None
    fixed = (line for line in lines if not line.metered)
    total = ZERO
    for line in fixed:
        total += sum(amounts(line, periods_starting(line.timeline), kept))
        if line.billed_elsewhere_through:
            total += sum(gap_to_imported(line, period) for period in changed_periods(line))
    return total


def monthly_value(price: Price, charge_term: str, places: int) -> Decimal:
    term = parse_term(charge_term)
    times, over = (1, term.months) if term.months else (365, 12 * term.days)
    return round_money(price.of(price.quantity)[0], places, times, over)


def monthly_recurring_revenue(lines: Sequence[Line], day: date) -> tuple[Decimal, date | None]:
    """The monthly value of the recurring lines in force on this day, and the next day on which it can change.

    Before a contract starts, it is that of its first day.
    """
    day, total = max(day, min(line.start for line in lines)), ZERO
    for line in lines:
        if line.billing_type == BillingType.RECURRING and line.start <= day <= (line.end or day):
            total += monthly_value(line.version_on(day).price, line.charge_term or line.billing_term, line.places)
    return total, next_change_of_mrr(lines, day)


def next_change_of_mrr(lines: Sequence[Line], day: date) -> date | None:
    first, changes = date.max, []
    for line in lines:
        first = min(first, line.start)
        if line.billing_type == "recurring" and not line.cancelled:
            changes += [version.starts for version in line.versions]
            changes += [line.end + DAY] if line.end else []
    return min((change for change in changes if change > day and change > first), default=None)
