"""What share of the full price a partial first or last period costs."""

from datetime import date
from enum import StrEnum
from typing import NamedTuple

from billing.calc.periods import Period
from billing.calc.terms import DAY


class Policy(StrEnum):
    ACTUAL_DAYS = "actual_days"
    ACTUAL_DAYS_REMAINDER = "actual_days_remainder"
    THIRTY_DAY_MONTHS = "thirty_day_months"
    WHOLE_MONTHS = "whole_months"
    NONE = "none"


class Share(NamedTuple):
    part: int
    whole: int
    code: str = "share_of_days"  # of its working


EVERYTHING = Share(1, 1)


def share_of(period: Period, policy: str, *, months: int) -> Share:
    """`months` is the length of the term, or 0 for one in days or weeks."""
    if period.days == period.full_days:
        return EVERYTHING
    if not period.partly_billed_elsewhere:
        if policy == Policy.NONE:
            return EVERYTHING
        if policy == Policy.THIRTY_DAY_MONTHS and months:
            days = _on_30e_360(period.end + DAY) - _on_30e_360(period.start)
            return Share(min(days, 30 * months), 30 * months, "share_of_30_day_months")
        if policy == Policy.WHOLE_MONTHS and months:
            # In tenths of a day: a month is 30.4 days, and 16 more count as another.
            whole, tenths_left = divmod(period.days * 10, 304)
            return Share(min(whole + (tenths_left >= 160), months), months, "share_of_months")
    return Share(period.days, period.full_days)


def _on_30e_360(day: date) -> int:
    return day.year * 360 + day.month * 30 + min(day.day, 30)
