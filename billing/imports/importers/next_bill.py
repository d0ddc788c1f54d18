"""Other systems export the first day that they have not billed, where Tallyrun keeps the last that they have."""

from datetime import date

from billing.calc.lines import Line
from billing.calc.terms import DAY, Calendar, parse_term
from billing.imports.faults import BadCell


def take_over(line: Line, next_bill_date: date) -> None:
    """Have the line billed here from that day, with a whole period unless it has an anchor of its own."""
    last_billed = next_bill_date - DAY
    if line.billed_elsewhere_through not in (None, last_billed):
        raise BadCell(f"This is not the day after billed_to, {line.billed_elsewhere_through}.", "next_bill_date")
    if last_billed >= line.start:
        line.billed_elsewhere_through = last_billed
    if not line.anchor and not line.one_off and (term := parse_term(line.billing_term)).shift is None:
        # A line from 31 October that is next billed on 28 February goes on at the ends of months.
        from_start = Calendar(term, line.start)
        in_step = from_start.start_of(from_start.index_of(next_bill_date)) == next_bill_date
        is_short_month = in_step and term.months and next_bill_date.day < line.start.day
        line.anchor = line.start if is_short_month else next_bill_date
