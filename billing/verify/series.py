"""Number series have no gaps or repeats."""

from collections.abc import Iterator
from datetime import date

from billing.db.sql import fetch, fetch_dict
from billing.models import NumberSeries
from billing.verify.trust import Trust

# With a mark before the first number and one after the last, each step must be exactly 1.
_BAD_STEPS = """
    SELECT previous, serial FROM (
        SELECT serial, lag(serial) OVER (ORDER BY serial) AS previous FROM (
            SELECT serial FROM billing_document WHERE series_id = %s AND serial >= %s UNION ALL VALUES (%s), (%s)
        ) marked
    ) steps WHERE serial - previous <> 1
"""
_REPEATS = """
    SELECT number FROM billing_document WHERE number <> '' AND date > %s
    GROUP BY number, company_id HAVING count(*) > 1
"""
# Numbers follow dates only within a run, so a later one may be trusted too. That is then audited all the same.
_FIRST_OPEN = "SELECT series_id, min(serial) FROM billing_document WHERE date > %s AND serial IS NOT NULL GROUP BY 1"


def faults(trust: Trust) -> Iterator[str]:
    first_open = fetch_dict(_FIRST_OPEN, trust.through) if trust.through > date.min else None
    for series in NumberSeries.objects.select_related("company"):
        name = f"Series {series} of {series.company.reference}"
        least, first = 0, series.first_number
        if first_open is not None:
            # From the number before the first open one, which shows a gap between the two.
            least = first = max(first_open.get(series.pk, series.next_number) - 1, first)
        for previous, serial in fetch(_BAD_STEPS, series.pk, least, first - 1, series.next_number):
            if serial == previous:
                yield f"{name}: number {serial} is repeated, or was not issued by the series."
            elif serial == previous + 2:
                yield f"{name}: number {previous + 1} is missing."
            else:
                yield f"{name}: numbers {previous + 1} to {serial - 1} are missing."
    yield from (f"The number {number} is repeated." for (number,) in fetch(_REPEATS, trust.through))
