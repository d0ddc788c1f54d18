"""What the first bill run would charge for imported contracts, so that a forgotten `billed_to` is noticed."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from billing.calc.lines import Line
from billing.calc.money import ZERO, currency_places, plain
from billing.calc.periods import MOST_PERIODS, periods_due
from billing.calc.terms import days_in
from billing.calc.valuation import amounts
from billing.imports.faults import BadCell


@dataclass(slots=True)
class _Total:
    amount: Decimal = ZERO
    ended: Decimal = ZERO
    periods: int = 0
    since: date = date.max


class AlreadyDue:
    def __init__(self, today: date) -> None:
        self._today = today
        self._totals: dict[str, _Total] = defaultdict(_Total)

    def check(self, line: Line) -> None:
        """A line with no end escapes the limit on periods, so it is held to those that it is behind by."""
        if line.end or days_in(line.start, self._today) <= MOST_PERIODS:
            return
        current = line.timeline.nearest(self._today)
        if current and (count := current.number - line.timeline.numbers[0]) > MOST_PERIODS:
            raise BadCell(
                f"{count:,} periods would be due at once, and the limit is {MOST_PERIODS:,}. "
                "Check the date, or set billed_to.",
                "start_date",
            )

    def add(self, lines: Iterable[Line], currency: str) -> None:
        for line in lines:
            periods, _ = periods_due(line.timeline, date.min, self._today)
            if not periods or line.metered:
                continue
            total = self._totals[currency]
            total.periods += len(periods)
            total.since = min(total.since, periods[0].start)
            for period, amount in zip(periods, amounts(line, periods, {}), strict=True):
                total.amount += amount
                if period.end < self._today:
                    total.ended += amount

    def notes(self) -> list[str]:
        if not self._totals:
            return [f"Nothing is already due on {self._today}, usage aside."]
        notes = []
        for currency, total in sorted(self._totals.items()):
            amount, ended = (plain(amount, currency_places(currency)) for amount in (total.amount, total.ended))
            notes.append(
                f"Already due on {self._today}: {amount} {currency} before tax, for {total.periods} "
                f"{'period' if total.periods == 1 else 'periods'} since {total.since}. "
                f"Of that, {ended} {currency} is for periods that have ended."
            )
        return [*notes, "If any of it was billed elsewhere, set billed_to and import again before you activate."]
