"""Schedules: one row a period, from the first to the contract's horizon."""

from collections.abc import Iterator, Sequence
from datetime import date
from itertools import groupby
from operator import attrgetter

from billing.calc.lines import Line
from billing.calc.periods import periods_starting
from billing.calc.terms import DAY
from billing.calc.valuation import KeptPolicies, amounts
from billing.db.contracts import CONTRACTS, LoadedContract, ScheduledPeriod
from billing.db.sql import as_array, copy_rows, execute
from billing.models import Schedule


def schedule_rows(line: Line, since: date, through: date, kept: KeptPolicies) -> Iterator[ScheduledPeriod]:
    """Of each period that starts in this range."""
    periods = periods_starting(line.timeline, since, through)
    worth = [None] * len(periods) if line.metered else amounts(line, periods, kept)
    for period, amount in zip(periods, worth, strict=True):
        yield ScheduledPeriod(line.id, period.start, period.end, period.billing_date, amount)


def extend_schedules(horizons: Sequence[tuple[LoadedContract, date]]) -> dict[int, int]:
    """From where each locked contract's schedules stop to its horizon. Returns how many were added, by contract."""
    short = [
        (contract, horizon) for contract, horizon in horizons if horizon > (contract.scheduled_through or date.min)
    ]
    added = dict.fromkeys((contract.id for contract, _ in short), 0)

    def rows() -> Iterator[ScheduledPeriod]:
        for contract, horizon in short:
            since = contract.scheduled_through + DAY if contract.scheduled_through else date.min
            contract.scheduled_through = horizon
            for line in contract.lines:
                # A period without a schedule has never been billed, so it has kept no policy.
                for row in schedule_rows(line, since, horizon, {}):
                    added[contract.id] += 1
                    yield row

    if short:
        copy_rows(Schedule, ScheduledPeriod._fields, rows())
        CONTRACTS.update([contract for contract, _ in short], "scheduled_through")
    return added


def remake_schedules(touched: Sequence[tuple[LoadedContract, Line, date]], kept: KeptPolicies) -> None:
    """For lines whose periods have moved: those that start on or after the day."""
    execute(
        """DELETE FROM billing_schedule s USING unnest(%s::bigint[], %s::date[]) touched (line_id, since)
           WHERE s.line_id = touched.line_id AND period_start >= since""",
        as_array(line.id for _, line, _ in touched),
        as_array(since for _, _, since in touched),
    )
    copy_rows(Schedule, ScheduledPeriod._fields, _rows_since(touched, kept))


def reprice_schedules(touched: Sequence[tuple[LoadedContract, Line, date]], kept: KeptPolicies) -> None:
    """For lines whose periods stand. A run of periods that cost the same travels as one row."""
    runs = []
    for (line_id, amount), rows in groupby(_rows_since(touched, kept), key=attrgetter("line_id", "amount")):
        starts = [row.period_start for row in rows]
        runs.append((line_id, starts[0], starts[-1], amount))
    if runs:
        execute(
            """UPDATE billing_schedule s SET amount = run.amount
               FROM unnest(%s::bigint[], %s::date[], %s::date[], %s::numeric[]) run (line_id, first, last, amount)
               WHERE s.line_id = run.line_id AND period_start BETWEEN first AND last AND s.amount <> run.amount""",
            *map(as_array, zip(*runs, strict=True)),
        )


def _rows_since(touched: Sequence[tuple[LoadedContract, Line, date]], kept: KeptPolicies) -> Iterator[ScheduledPeriod]:
    for contract, line, since in touched:
        if contract.scheduled_through:
            yield from schedule_rows(line, since, contract.scheduled_through, kept)
