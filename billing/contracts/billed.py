"""What has been billed and used so far."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from decimal import Decimal

from billing.calc.elsewhere import changed_periods, is_elsewhere
from billing.calc.entries import Entry, History, kept_policy
from billing.calc.lines import Line
from billing.calc.periods import Period
from billing.calc.settlement import WaitsForDraft, difference
from billing.calc.valuation import KeptPolicies, UsageByDay, usage_between
from billing.db.capacity import fetch_if_room
from billing.db.documents import ENTRIES
from billing.db.sql import as_array, fetch

Range = tuple[int, date, date]  # a line's id, and a first and a last day
Histories = dict[int, dict[date, list[Entry]]]  # by line id and period

_RANGES = "unnest(%s::bigint[], %s::date[], %s::date[]) wanted (line_id, first, last)"


def _range_arrays(ranges: Sequence[Range]) -> list[str]:
    return [as_array(column) for column in zip(*ranges, strict=True)]


def load_histories(ranges: Sequence[Range]) -> Histories:
    """The entries of the periods that start in these ranges, which must not overlap."""
    histories: Histories = {}
    if ranges:
        sql = f"""
            SELECT {ENTRIES.select} FROM {_RANGES}
            JOIN billing_documentline e ON e.line_id = wanted.line_id AND period BETWEEN first AND last
            ORDER BY e.line_id, period, sequence
        """
        for entry in ENTRIES.read(fetch_if_room(sql, *_range_arrays(ranges))):
            histories.setdefault(entry.line_id, {}).setdefault(entry.period, []).append(entry)
    return histories


def load_usage(ranges: Sequence[Range]) -> dict[int, list[tuple[date, Decimal]]]:
    """By line id, the sum of each day."""
    sql = f"""
        SELECT u.line_id, date, sum(quantity) FROM {_RANGES}
        JOIN billing_usage u ON u.line_id = wanted.line_id AND date BETWEEN first AND last
        GROUP BY 1, 2 ORDER BY 1, 2
    """
    usage = defaultdict(list)
    for line_id, day, quantity in fetch(sql, *_range_arrays(ranges)) if ranges else ():
        usage[line_id].append((day, quantity))
    return usage


def histories_around(entries: Iterable[Entry]) -> Histories:
    """The whole history of each period that these entries belong to."""
    return load_histories(list({(entry.line_id, entry.period, entry.period) for entry in entries}))


def load_entries(document_ids: Iterable[int]) -> dict[int, list[Entry]]:
    """By document, in the order that it shows them."""
    sql = f"""SELECT {ENTRIES.select} FROM billing_documentline e
              WHERE document_id = ANY (%s::bigint[]) ORDER BY document_id, id"""
    entries = defaultdict(list)
    for entry in ENTRIES.read(fetch_if_room(sql, as_array(document_ids))):
        entries[entry.document_id or 0].append(entry)
    return entries


def kept_policies(lines: Iterable[Line]) -> KeptPolicies:
    """The policies that partial periods were billed under. To a full period the policy makes no difference."""
    ranges = set()
    for line in lines:
        timeline = line.timeline
        for period in (timeline.nearest(timeline.start), line.end and timeline.nearest(timeline.end)):
            if period and period.days < period.full_days:
                ranges.add((line.id, period.start, period.start))
    return {
        (line_id, period): policy
        for line_id, periods in load_histories(list(ranges)).items()
        for period, history in periods.items()
        if (policy := kept_policy(history))
    }


def _has_period(line: Line, start: date) -> bool:
    return is_elsewhere(line, start) or bool((period := line.timeline.nearest(start)) and period.start == start)


class BillingHistory:
    """The entries and the usage of some lines, each between two days."""

    def __init__(self, wanted: Sequence[tuple[Line, date, date]]) -> None:
        self.histories = load_histories([(line.id, first, last) for line, first, last in wanted])
        self._usage = load_usage([(line.id, first, last) for line, first, last in wanted if line.metered])

    def _usage_in(self, line: Line, period: Period) -> UsageByDay:
        return usage_between(self._usage.get(line.id, ()), period.start, period.end)

    def billed_periods(self, line: Line, since: date = date.min) -> list[Period]:
        """Those that have entries, and those billed elsewhere that a change may have reached."""
        nearest = ((start, line.timeline.nearest(start)) for start in self.histories.get(line.id, ()))
        here = (period for start, period in nearest if period and period.start == start)
        return [*(period for period in changed_periods(line) if period.start >= since), *here]

    def differences(self, line: Line, periods: Sequence[Period]) -> tuple[list[Entry], list[date]]:
        """What would settle these periods and those that the line no longer has, and which of them wait for a draft."""
        histories = self.histories.get(line.id)
        to_settle: list[tuple[Period | None, History]]
        if histories:
            unmatched = histories.copy()
            to_settle = [(period, unmatched.pop(period.start, ())) for period in periods]
            to_settle += [(None, history) for start, history in unmatched.items() if not _has_period(line, start)]
        else:
            to_settle = [(period, ()) for period in periods]
        entries, waiting = [], []
        for period, history in to_settle:
            try:
                entries += difference(
                    line, period, history, self._usage_in(line, period) if period and line.metered else ()
                )
            except WaitsForDraft:
                waiting.append(history[0].period)
        return entries, waiting
