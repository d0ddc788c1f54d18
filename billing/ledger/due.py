"""What is due, and the date on each contract that lets Billing pass over everything else."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date

from billing.calc.entries import Entry
from billing.calc.errors import RuleError
from billing.calc.lines import Line
from billing.calc.periods import periods_due
from billing.ledger.books import Book
from billing.ledger.capacity import check_room
from billing.ledger.history import Histories, Records
from billing.ledger.sql import update_rows
from billing.models import Contract


@dataclass(slots=True)
class Due:
    book: Book
    entries: list[Entry] = field(default_factory=list)
    next_billing_date: date | None = None
    latest_period: date = date.min
    waits_for_draft: bool = False
    error: str = ""

    def look_again_on(self, day: date | None) -> None:
        if day and (not self.next_billing_date or day < self.next_billing_date):
            self.next_billing_date = day


def find_due(windows: Sequence[tuple[Book, date, date]]) -> tuple[list[Due], Histories]:
    """The differences of the periods whose billing dates fall in each book's window. Held lines wait."""
    found, to_review, wanted, period_count = [], [], [], 0
    for book, since, through in windows:
        found.append(due := Due(book))
        for line in book.lines:
            if line.held:
                continue
            periods, following = periods_due(line.timeline, since, through)
            due.look_again_on(following)
            if periods:
                # With a line's last period comes whatever was billed beyond its end.
                wanted.append((line, periods[0].start, periods[-1].end if following else date.max))
                due.latest_period = max(due.latest_period, periods[-1].start)
            elif not line.timeline.numbers:
                wanted.append((line, date.min, date.max))
            else:
                continue
            to_review.append((due, line, periods))
            period_count += len(periods)
        check_room(period_count)
    records = Records(wanted)
    for due, line, periods in to_review:
        try:
            entries, waiting = records.differences(line, periods)
        except RuleError as error:
            due.error = str(error)
            continue
        due.entries += entries
        if waiting:
            due.waits_for_draft = True
            due.look_again_on(billing_date_of(line, min(waiting)))
    return found, records.histories


def billing_date_of(line: Line, day: date) -> date:
    """When Billing looks at the time around this day."""
    period = line.timeline.nearest(day)
    return period.billing_date if period else min(line.start, line.first_bill_date or line.start)


def reopen(touched: Iterable[tuple[Book, Line, date]]) -> None:
    """Have Billing look again at each line from this day on. The books must have been loaded under lock."""
    moved = {}
    for book, line, day in touched:
        billing_date = billing_date_of(line, day)
        if book.status != Contract.Status.DRAFT and billing_date < (book.next_billing_date or date.max):
            book.next_billing_date = moved[book.id] = billing_date
    update_rows(Contract, "next_billing_date", list(moved.items()))


def reopen_periods(books: Iterable[Book], periods: Iterable[tuple[int, date]]) -> None:
    """The same, by line id."""
    lines = {line.id: (book, line) for book in books for line in book.lines}
    reopen((*lines[line_id], day) for line_id, day in periods)


def first_billing_date(lines: Iterable[Line]) -> date | None:
    periods = (line.timeline.nearest(line.start) for line in lines if not line.held)
    return min((period.billing_date for period in periods if period), default=None)
