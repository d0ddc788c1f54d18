"""The dates and the reference of a renewal."""

import re
from collections.abc import Iterable
from datetime import date

from billing.calc.terms import DAY, Calendar, Term, add_months

_MONTHLY = Term(months=1, days=0)


def renewal_end(start: date, end: date, *, anchors: Iterable[date], by_months: bool) -> date:
    """The last day of a renewal as long as start to end, in months or in days."""
    following = end + DAY
    if not by_months:
        return end + (following - start)
    # Counting on the billing anchor keeps a contract billed on the 31st from slipping to the 28th.
    for anchor in (*anchors, start):
        calendar = Calendar(_MONTHLY, anchor)
        first, last = calendar.index_of(start), calendar.index_of(following)
        if (calendar.start_of(first), calendar.start_of(last)) == (start, following):
            return calendar.start_of(2 * last - first) - DAY
    months = Calendar(_MONTHLY, start).index_of(following)
    return add_months(following, months) + (following - add_months(start, months)) - DAY


def renewal_reference(reference: str, *, is_renewal: bool) -> str:
    """REF-R1, then REF-R2."""
    if is_renewal and (match := re.fullmatch(r"(.*)-R([0-9]+)", reference)):
        return f"{match[1]}-R{int(match[2]) + 1}"
    return f"{reference}-R1"
