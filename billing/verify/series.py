"""Number series have no gaps or repeats."""

from collections.abc import Iterator

from billing.db.sql import fetch
from billing.models import NumberSeries

# With a mark before the first number and one after the last, each step must be exactly 1.
_BAD_STEPS = """
    SELECT previous, serial FROM (
        SELECT serial, lag(serial) OVER (ORDER BY serial) AS previous
        FROM (SELECT serial FROM billing_document WHERE series_id = %s UNION ALL VALUES (%s), (%s)) marked
    ) steps WHERE serial - previous <> 1
"""
_REPEATS = "SELECT number FROM billing_document WHERE number <> '' GROUP BY number, company_id HAVING count(*) > 1"


def faults() -> Iterator[str]:
    for series in NumberSeries.objects.select_related("company"):
        name = f"Series {series} of {series.company.reference}"
        for previous, serial in fetch(_BAD_STEPS, series.pk, series.first_number - 1, series.next_number):
            if serial == previous:
                yield f"{name}: number {serial} is repeated, or was not issued by the series."
            elif serial == previous + 2:
                yield f"{name}: number {previous + 1} is missing."
            else:
                yield f"{name}: numbers {previous + 1} to {serial - 1} are missing."
    yield from (f"The number {number} is repeated." for (number,) in fetch(_REPEATS))
