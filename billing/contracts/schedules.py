"""Schedules: one row a period, from the first to the contract's horizon."""

from collections.abc import Iterator, Sequence
from datetime import date
from decimal import Decimal
from functools import lru_cache
from itertools import groupby

from psycopg import Copy

from billing.calc.lines import Line
from billing.calc.periods import Period, periods_starting
from billing.calc.terms import DAY
from billing.calc.valuation import KeptPolicies, amounts
from billing.db.contracts import CONTRACTS, LoadedContract, ScheduledPeriod
from billing.db.sql import as_array, copying, execute
from billing.models import Schedule

NULL = r"\N"


def _valued(
    line: Line, since: date, through: date | None, kept: KeptPolicies
) -> tuple[Sequence[Period], Sequence[Decimal | None]]:
    """The periods that start in this range, and what each is worth."""
    periods = periods_starting(line.timeline, since, through) if through else ()
    return periods, [None] * len(periods) if line.metered else amounts(line, periods, kept)


def schedule_rows(line: Line, since: date, through: date, kept: KeptPolicies) -> Iterator[ScheduledPeriod]:
    for period, amount in zip(*_valued(line, since, through, kept), strict=True):
        yield ScheduledPeriod(line.id, period.start, period.end, period.billing_date, amount)


def extend_schedules(horizons: Sequence[tuple[LoadedContract, date]]) -> dict[int, int]:
    """From where each locked contract's schedules stop to its horizon. Returns how many were added, by contract."""
    short = [
        (contract, horizon) for contract, horizon in horizons if horizon > (contract.scheduled_through or date.min)
    ]
    added = dict.fromkeys((contract.id for contract, _ in short), 0)
    if not short:
        return added
    with copying(Schedule, ScheduledPeriod._fields) as copy:
        for contract, horizon in short:
            since = contract.scheduled_through + DAY if contract.scheduled_through else date.min
            contract.scheduled_through = horizon
            # A period without a schedule has never been billed, so it has kept no policy.
            added[contract.id] = sum(_write(copy, line, *_valued(line, since, horizon, {})) for line in contract.lines)
    CONTRACTS.update([contract for contract, _ in short], "scheduled_through")
    return added


def _write(copy: Copy, line: Line, periods: Sequence[Period], worth: Sequence[Decimal | None]) -> int:
    """As text, since lines share their dates and repeat their amounts: converting each cell takes ten times as long."""
    dates, done = _dates_as_text(tuple(periods)), 0
    for amount, count in _runs(worth):
        before, after = f"{line.id}\t", f"\t{NULL if amount is None else amount}\n"
        copy.write(before + (after + before).join(dates[done : (done := done + count)]) + after)
    return done


@lru_cache(maxsize=256)
def _dates_as_text(periods: tuple[Period, ...]) -> list[str]:
    return [f"{period.start}\t{period.end}\t{period.billing_date}" for period in periods]


def _runs(worth: Sequence[Decimal | None]) -> list[tuple[Decimal | None, int]]:
    """Each amount, with the number of periods in a row that cost it."""
    return [(amount, len(list(same))) for amount, same in groupby(worth)]


def remake_schedules(touched: Sequence[tuple[LoadedContract, Line, date]], kept: KeptPolicies) -> None:
    """For lines whose periods have moved: those that start on or after the day."""
    execute(
        """DELETE FROM billing_schedule s USING unnest(%s::bigint[], %s::date[]) touched (line_id, since)
           WHERE s.line_id = touched.line_id AND period_start >= since""",
        as_array(line.id for _, line, _ in touched),
        as_array(since for _, _, since in touched),
    )
    with copying(Schedule, ScheduledPeriod._fields) as copy:
        for contract, line, since in touched:
            _write(copy, line, *_valued(line, since, contract.scheduled_through, kept))


def reprice_schedules(touched: Sequence[tuple[LoadedContract, Line, date]], kept: KeptPolicies) -> None:
    """For lines whose periods stand. A run of periods that cost the same travels as one row."""
    runs = []
    for contract, line, since in touched:
        (periods, worth), done = _valued(line, since, contract.scheduled_through, kept), 0
        for amount, count in _runs(worth):
            runs.append((line.id, periods[done].start, periods[done + count - 1].start, amount))
            done += count
    if runs:
        execute(
            """UPDATE billing_schedule s SET amount = run.amount
               FROM unnest(%s::bigint[], %s::date[], %s::date[], %s::numeric[]) run (line_id, first, last, amount)
               WHERE s.line_id = run.line_id AND period_start BETWEEN first AND last AND s.amount <> run.amount""",
            *map(as_array, zip(*runs, strict=True)),
        )
