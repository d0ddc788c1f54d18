"""What a line has earned by a day.

Each part of a period, less what was credited for good, is spread evenly over its days and rounded on the running
total. So 100.00 for a quarter has earned 34.44 by 31 January, 65.56 by 28 February, and all of it by 31 March.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from billing.calc.elsewhere import as_imported, imported_amount, imported_periods, is_elsewhere, parts_now
from billing.calc.entries import Entry, History, Kind, days_covered, within
from billing.calc.lines import Line
from billing.calc.money import ZERO, round_money
from billing.calc.periods import Period, periods_starting
from billing.calc.settlement import difference
from billing.calc.terms import DAY, days_in
from billing.calc.valuation import KeptPolicies, Part, UsageByDay, amounts, fixed_parts, usage_between, usage_parts


class Facts(NamedTuple):
    """What bears on earning besides the lines themselves, as it stood on one day."""

    kept: KeptPolicies
    conceded: Mapping[int, Mapping[date, History]]  # by line id and period, where something was credited for good
    usage: Mapping[int, UsageByDay]  # by line id


class Earning:
    """Follows a line through time. It can take up from an earlier one's `final` and `since`."""

    __slots__ = ("_facts", "_line", "_next", "_running", "final", "since")

    def __init__(self, line: Line, facts: Facts, final: Decimal = ZERO, since: date = date.min) -> None:
        self.final, self.since = final, since  # what the periods before that day have earned; all of them are over
        self._line, self._facts, self._next = line, facts, since
        self._running: list[tuple[Period, list[Part]]] = []

    def by(self, day: date) -> Decimal:
        """All that is earned through this day, which must not be before one that was asked for already."""
        line = self._line
        has_ended = line.end is not None and line.end <= day  # What it keeps of later time is earned too.
        self._take_in(self._periods(date.max if has_ended else day), day)
        while self._running and self._running[0][0].end <= day:
            period, parts = self._running.pop(0)
            self.final, self.since = self.final + _total(parts), period.end + DAY
        earned = self.final + (_conceded_past_the_end(line, self._facts) if line.id in self._facts.conceded else ZERO)
        for _, parts in self._running:
            earned += _total(parts) if has_ended else _elapsed(line, parts, day)
        return earned

    def _periods(self, through: date) -> Sequence[Period]:
        """Those not seen yet that start by the day. What was used in time billed elsewhere is not known."""
        line = self._line
        if self._next > through:
            return ()
        here = periods_starting(line.timeline, self._next, through)
        if not line.billed_elsewhere_through or line.metered:
            return here
        return [*(period for period in imported_periods(line, self._next) if period.start <= through), *here]

    def _take_in(self, periods: Sequence[Period], day: date) -> None:
        if not periods:
            return
        line, conceded, over = self._line, self._facts.conceded.get(self._line.id, ()), 0
        if not (line.metered or self._running or is_elsewhere(line, periods[0].start)):
            # Most periods are simply over, and need no parts.
            while over < len(periods) and periods[over].end <= day and periods[over].start not in conceded:
                over += 1
        if over:
            self.final += sum(amounts(line, periods[:over], self._facts.kept))
            self.since = periods[over - 1].end + DAY
        self._running += [(period, _parts(line, period, self._facts, day)) for period in periods[over:]]
        self._next = periods[-1].end + DAY


def billed_elsewhere(line: Line, day: date) -> tuple[Decimal, Decimal]:
    """All that another system billed for the line, and what of that was earned by the day, at the imported terms."""
    billed = earned = ZERO
    if line.billed_elsewhere_through and not line.metered:
        imported = as_imported(line)
        for period in imported_periods(line):
            parts = fixed_parts(imported, period, line.proration)
            billed, earned = billed + _total(parts), earned + _elapsed(line, parts, day)
    return billed, earned


def _conceded_past_the_end(line: Line, facts: Facts) -> Decimal:
    """A period that the line has lost comes to nothing, unless more was credited for good than it had been charged."""
    end = max(line.timeline.end, line.elsewhere_through or date.min)
    lost = (history for start, history in facts.conceded[line.id].items() if start > end)
    return sum((_in_the_end(line, None, history, ()) for history in lost), ZERO)


def _in_the_end(line: Line, period: Period | None, history: History, usage: UsageByDay) -> Decimal:
    """Billing knows what a period comes to, as a later credit stops at what a concession has left."""
    return sum((entry.net for entry in (*history, *difference(line, period, history, usage))), ZERO)


def _total(parts: Sequence[Part]) -> Decimal:
    return sum([part.amount for part in parts], ZERO)


def _elapsed(line: Line, parts: Sequence[Part], day: date) -> Decimal:
    earned = ZERO
    for part in parts:
        if part.end <= day or (line.metered and part.start <= day):
            earned += part.amount
        elif part.start <= day:
            earned += round_money(part.amount, line.places, days_in(part.start, day), days_in(part.start, part.end))
    return earned


def _parts(line: Line, period: Period, facts: Facts, day: date) -> list[Part]:
    usage: UsageByDay = ()
    if line.metered:
        usage = usage_between(facts.usage.get(line.id, ()), period.start, min(period.end, day))
        if period.end > day and sum(quantity for _, quantity in usage) < 0:
            return []  # A correction is dated before the usage that it corrects.
        parts = usage_parts(line, period, usage)
    elif is_elsewhere(line, period.start):
        parts = parts_now(line, period)
    else:
        parts = fixed_parts(line, period, facts.kept.get((line.id, period.start), line.proration))
    if not parts or not (history := facts.conceded.get(line.id, {}).get(period.start)):
        return parts
    worth = _in_the_end(line, period, history, usage)
    if is_elsewhere(line, period.start):
        worth += imported_amount(line, period)
    return _less_concessions(line, parts, history, worth - _total(parts))


def _less_concessions(line: Line, parts: list[Part], history: History, given: Decimal) -> list[Part]:
    """Each comes off the parts that it was given for. What those cannot hold comes off all."""
    for concession in (entry for entry in history if entry.kind == Kind.CONCESSION):
        first, last = _days_billed(concession, history)
        weights = [part.amount if part.start <= last and first <= part.end else ZERO for part in parts]
        amount = within(concession.net, sum(weights, ZERO))
        parts, given = list(_with_shares(line, parts, weights, amount)), given - amount
    return list(_with_shares(line, parts, [abs(part.amount) for part in parts], given))


def _days_billed(concession: Entry, history: History) -> tuple[date, date]:
    """Those that the credited line still stands for."""
    original = next(entry for entry in history if entry.id == concession.reverses_id)
    covered = days_covered(original, history)
    return original.start, date.fromordinal(covered[-1]) if covered else original.end


def _with_shares(line: Line, parts: list[Part], weights: list[Decimal], amount: Decimal) -> Iterator[Part]:
    if not sum(weights):
        weights = [Decimal(days_in(part.start, part.end)) for part in parts]
    whole, weight_so_far, shared = sum(weights, ZERO), ZERO, ZERO
    for part, weight in zip(parts, weights, strict=True):
        weight_so_far += weight
        before, shared = shared, round_money(amount, line.places, weight_so_far, whole)
        yield part._replace(amount=part.amount + shared - before)
