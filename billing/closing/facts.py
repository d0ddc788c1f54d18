"""Reading what a scope's lines have billed, used and been credited, at a cost that does not grow with the months."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from billing.calc.earning import Facts
from billing.calc.entries import History, Kind
from billing.calc.lines import Line
from billing.calc.recognition import Billed, Standing
from billing.contracts.billed import kept_policies, load_histories, load_usage
from billing.db.closing import standings_from_json
from billing.db.sql import as_array, fetch, fetch_dict, fetch_set
from billing.models.closing import ClosedMonth

_LATEST = """
    SELECT wanted.id, mrr, standings::text FROM unnest(%s::bigint[]) wanted (id), LATERAL (
        SELECT mrr, standings FROM billing_contractrevenue WHERE contract_id = wanted.id AND month_id <= %s
        ORDER BY month_id DESC LIMIT 1) latest
"""
# A contract's documents are drafted under its lock, so their ids ascend. None dated by the month's end is a draft.
_BILLED = """
    SELECT wanted.line_id, billed.* FROM unnest(%s::bigint[], %s::bigint[]) wanted (line_id, last_document), LATERAL (
        SELECT COALESCE(sum(net) FILTER (WHERE date < first_day AND is_first_close), 0),
               COALESCE(sum(net) FILTER (WHERE date BETWEEN first_day AND last_day), 0),
               COALESCE(min(document_id) FILTER (WHERE date > last_day) - 1, max(document_id), last_document)
        FROM (SELECT document_id, net, (SELECT date FROM billing_document WHERE id = document_id)
              FROM billing_documentline WHERE line_id = wanted.line_id AND document_id > last_document OFFSET 0) e,
             (VALUES (%s::date, %s::date, %s)) month (first_day, last_day, is_first_close)
    ) billed
"""
_CONCEDED = """
    SELECT DISTINCT line_id, period FROM billing_documentline
    WHERE kind = 'concession' AND line_id = ANY (%s::bigint[])
"""
_CREDITED_AGAIN = f"""
    SELECT line_id, min(period) FROM ({_CONCEDED}) conceded
    JOIN billing_documentline USING (line_id, period) JOIN billing_document d ON d.id = document_id
    WHERE date BETWEEN %s AND %s GROUP BY 1
"""


class Before(NamedTuple):
    """A contract as its latest close left it."""

    mrr: Decimal
    standings: dict[int, Standing]


def load_before(contract_ids: Iterable[int], month: ClosedMonth) -> dict[int, Before]:
    """At this month's close, or the last one before it that looked at each."""
    rows = fetch(_LATEST, as_array(contract_ids), month.pk)
    return {key: Before(mrr, standings_from_json(standings)) for key, mrr, standings in rows}


def with_late_facts(contract_ids: Iterable[int], month: ClosedMonth) -> set[int]:
    """Those that have had one since this month's close began. Later months may have been closed and reopened."""
    sql = "SELECT contract_id FROM billing_latefact WHERE contract_id = ANY (%s::bigint[]) AND closed_through >= %s"
    return fetch_set(sql, as_array(contract_ids), month.last_day)


def load_billed(counted: dict[int, int], last_day: date, *, is_first_close: bool) -> dict[int, Billed]:
    """`counted` has each line's last document that needs no more looking at."""
    month = (last_day.replace(day=1), last_day, is_first_close)
    return {row[0]: Billed(*row[1:]) for row in fetch(_BILLED, as_array(counted), as_array(counted.values()), *month)}


def first_periods_credited(line_ids: Iterable[int], last_day: date) -> dict[int, date]:
    """By line id, the first period that has a credit for good, and any entry dated in this month."""
    return fetch_dict(_CREDITED_AGAIN, as_array(line_ids), last_day.replace(day=1), last_day)


class FactsOfLines:
    """Each line comes with the first day that is of interest."""

    def __init__(self, wanted: Sequence[tuple[Line, date]], last_day: date) -> None:
        self._kept = kept_policies(line for line, since in wanted if _may_meet_a_partial_period(line, since, last_day))
        self._usage = load_usage([(line.id, since, last_day) for line, since in wanted if line.metered])
        since_of = {line.id: since for line, since in wanted}
        conceded = fetch(_CONCEDED, as_array(since_of))
        self._histories = load_histories([(key, start, start) for key, start in conceded if start >= since_of[key]])
        entries = (entry for periods in self._histories.values() for each in periods.values() for entry in each)
        sql = "SELECT id, date FROM billing_document WHERE id = ANY (%s::bigint[])"
        self._dates = fetch_dict(sql, as_array({entry.document_id for entry in entries}))

    def on(self, day: date) -> Facts:
        """A credit for good counts from its document's date. An entry brings along those that it rests on."""
        conceded: dict[int, dict[date, History]] = {}
        for line_id, periods in self._histories.items():
            for start, history in periods.items():
                last = max((entry.sequence for entry in history if self._dates[entry.document_id] <= day), default=0)
                known = [replace(entry, complete=True) for entry in history if entry.sequence <= last]
                if any(entry.kind == Kind.CONCESSION for entry in known):
                    conceded.setdefault(line_id, {})[start] = known
        return Facts(self._kept, conceded, self._usage)


def _may_meet_a_partial_period(line: Line, since: date, last_day: date) -> bool:
    """Only the first and the last that are billed here can be partial."""
    if since <= line.start:
        return True
    timeline = line.timeline
    first, last = timeline.nearest(line.start), timeline.nearest(line.end or line.start)
    return bool(first and last and (since <= first.start or since <= last.start <= last_day))
