"""What is due."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date

from billing.calc.entries import Entry
from billing.calc.errors import RuleError
from billing.calc.periods import periods_due
from billing.contracts.billed import BillingHistory, Histories
from billing.contracts.reopening import billing_date_of
from billing.db.capacity import check_room
from billing.db.contracts import LoadedContract


@dataclass(slots=True)
class Due:
    contract: LoadedContract
    entries: list[Entry] = field(default_factory=list)
    next_billing_date: date | None = None
    latest_period: date = date.min
    waits_for_draft: bool = False
    error: RuleError | None = None

    def look_again_on(self, day: date | None) -> None:
        if day and (not self.next_billing_date or day < self.next_billing_date):
            self.next_billing_date = day


def find_due(windows: Sequence[tuple[LoadedContract, date, date]]) -> tuple[list[Due], Histories]:
    """The differences of the periods whose billing dates fall in each contract's window. Held lines wait."""
    found, to_review, wanted, period_count = [], [], [], 0
    for contract, since, through in windows:
        found.append(due := Due(contract))
        for line in contract.lines:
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
    records = BillingHistory(wanted)
    for due, line, periods in to_review:
        try:
            entries, waiting = records.differences(line, periods)
        except RuleError as error:
            due.error = error
            continue
        due.entries += entries
        if waiting:
            due.waits_for_draft = True
            due.look_again_on(billing_date_of(line, min(waiting)))
    return found, records.histories
