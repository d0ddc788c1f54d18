"""Calendar months. A month goes by its last day."""

from calendar import monthrange
from datetime import date
from functools import lru_cache

from billing.calc.terms import add_months


@lru_cache(maxsize=4096)
def month_end(day: date, months_later: int = 0) -> date:
    first = add_months(day.replace(day=1), months_later)
    return first.replace(day=monthrange(first.year, first.month)[1])


def month_ends(first: date, last: date) -> list[date]:
    """Of the months that hold these days, and all between."""
    return [month_end(first, later) for later in range((last.year - first.year) * 12 + last.month - first.month + 1)]


def month_code(day: date) -> str:
    """Such as 2026-01."""
    return day.isoformat()[:7]


def month_name(day: date) -> str:
    return f"{day:%B %Y}"
