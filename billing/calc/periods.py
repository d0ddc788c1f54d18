"""The periods of a contract line, and the day on which each is billed."""

from bisect import bisect_left
from collections.abc import Iterable
from datetime import date
from functools import lru_cache
from itertools import dropwhile, takewhile
from typing import NamedTuple

from billing.calc.terms import DAY, LATEST_DATE, Calendar, Term, add_months, days_in

MOST_PERIODS = 4000
MOST_REMEMBERED = 40_000  # periods, which take about 10 MB
_periods_remembered = 0


class Period(NamedTuple):
    """Ends are inclusive. The start is the period's identity: no change to an active line moves it."""

    number: int
    start: date
    end: date
    billing_date: date
    days: int
    full_days: int
    partly_billed_elsewhere: bool


class Timeline:
    """A line's periods, numbered from 0. Time billed elsewhere keeps its numbers but has no periods."""

    def __init__(
        self,
        term: Term | None,
        start: date,
        end: date | None,
        anchor: date | None,
        first_bill_date: date | None,
        timing: str,
        metered: bool,
        billed_elsewhere_through: date | None,
    ) -> None:
        if term is None:
            # A one-off line is one period of its own length.
            end, anchor = end or start, start
            term = Term(months=0, days=max(days_in(start, end), 1))
        self.term, self.start, self.end = term, start, end or LATEST_DATE
        self._calendar = Calendar(term, anchor or start)
        self._offset = self._calendar.index_of(start)
        self._first_bill_date, self._metered = first_bill_date, metered
        self._on_last_day = timing == "last_day"
        self._in_arrears = timing == "arrears" or (metered and not self._on_last_day)
        self._billed_here_from = max(start, billed_elsewhere_through + DAY) if billed_elsewhere_through else start
        stop = self._number_of(self.end) + 1 if self._billed_here_from <= self.end else 0
        self.numbers = range(self._number_of(self._billed_here_from), stop)
        # A first bill date after the time billed elsewhere is that of the first bill here.
        first_is_here = first_bill_date and billed_elsewhere_through and first_bill_date > billed_elsewhere_through
        self._first_billed = self.numbers.start if first_is_here else 0

    def _number_of(self, day: date) -> int:
        return self._calendar.index_of(day) - self._offset

    def period(self, number: int) -> Period:
        full_start = self._calendar.start_of(self._offset + number)
        full_end = self._calendar.start_of(self._offset + number + 1) - DAY
        start, end = max(full_start, self._billed_here_from), min(full_end, self.end)
        billing_date = self._billing_date(number, start, end)
        cut = start > max(full_start, self.start)
        return Period(number, start, end, billing_date, days_in(start, end), days_in(full_start, full_end), cut)

    def _billing_date(self, number: int, start: date, end: date) -> date:
        if not self._first_bill_date:
            return end + DAY if self._in_arrears else end if self._on_last_day else start
        bill_dates = Calendar(self.term, self._first_bill_date)
        index = bill_dates.index_of(self._first_bill_date) + number - self._first_billed
        day = max(self._first_bill_date, bill_dates.start_of(index))
        return max(day, end + DAY) if self._metered else day

    @lru_cache(maxsize=4096)  # noqa: B019 (timelines are shared and kept anyway)
    def nearest(self, day: date) -> Period | None:
        """The period that holds this day, or else the first or the last."""
        if not self.numbers:
            return None
        return self.period(min(max(self._number_of(day), self.numbers[0]), self.numbers[-1]))

    def numbers_from(self, day: date) -> range:
        """From the period that holds this day on."""
        if day <= self._billed_here_from:
            return self.numbers
        return range(self._number_of(day), self.numbers.stop) if day <= self.end else range(0)

    def numbers_billed_from(self, day: date) -> range:
        """All that are billed on or after this day, and perhaps one before them."""
        if self._first_bill_date:
            return self.numbers[bisect_left(self.numbers, day, key=lambda number: self.period(number).billing_date) :]
        return self.numbers_from(day - DAY if day > self.start and self._in_arrears else day)

    def first_period_share(self) -> tuple[int, int]:
        """Days covered and days in all of the very first period, wherever it was billed."""
        following = self._calendar.start_of(self._offset + 1)
        return (following - self.start).days, (following - self._calendar.start_of(self._offset)).days

    def lasts_whole_terms(self) -> bool:
        terms = self._number_of(self.end)
        return add_months(self.start, terms * self.term.months) + DAY * terms * self.term.days == self.end + DAY


# Many lines of a book share their dates, so these are worked out once for all of them.
timeline = lru_cache(maxsize=4096)(Timeline)


@lru_cache(maxsize=512)
def periods_starting(line: Timeline, since: date = date.min, through: date = date.max) -> tuple[Period, ...]:
    periods = dropwhile(lambda period: period.start < since, map(line.period, line.numbers_from(since)))
    return _remembered(takewhile(lambda period: period.start <= through, periods))


@lru_cache(maxsize=512)
def periods_due(line: Timeline, since: date, through: date) -> tuple[tuple[Period, ...], date | None]:
    """The periods whose billing dates are in this range, and the billing date of the one after them."""
    due: list[Period] = []
    for period in map(line.period, line.numbers_billed_from(since)):
        if period.billing_date < since:
            continue
        if period.billing_date > through:
            return _remembered(due), period.billing_date
        due.append(period)
    return _remembered(due), None


def _remembered(periods: Iterable[Period]) -> tuple[Period, ...]:
    """The two caches above count answers, but one for a daily line holds thousands of periods. So these count too."""
    global _periods_remembered
    answer = tuple(periods)
    _periods_remembered += len(answer)
    if _periods_remembered > MOST_REMEMBERED:
        periods_starting.cache_clear()
        periods_due.cache_clear()
        _periods_remembered = len(answer)
    return answer
