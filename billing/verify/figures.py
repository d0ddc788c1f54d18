"""What a contract keeps of its lines agrees with them: its dates, TCV, MRR and schedules."""

from collections.abc import Collection, Iterator
from datetime import date
from decimal import Decimal

from billing.calc.entries import kept_policy
from billing.calc.money import plain
from billing.calc.periods import periods_starting
from billing.calc.terms import DAY
from billing.calc.valuation import amounts
from billing.contracts.billed import Histories
from billing.contracts.figures import set_figures
from billing.db.contracts import LoadedContract
from billing.db.sql import as_array, fetch

_NAMES = {
    "start": "start",
    "end": "end",
    "tcv": "TCV",
    "mrr": "MRR",
    "renewal_date": "renewal date",
    "loose_end": "first loose end",
}


def figure_faults(contracts: Collection[LoadedContract], histories: Histories) -> Iterator[str]:
    sql = """SELECT line_id, count(*), COALESCE(sum(amount), 0) FROM billing_schedule
             WHERE line_id = ANY (%s::bigint[]) GROUP BY line_id"""
    line_ids = as_array(line.id for contract in contracts for line in contract.lines)
    scheduled = {line_id: (count, worth) for line_id, count, worth in fetch(sql, line_ids)}
    for contract in contracts:
        kept = {
            (line.id, period): policy
            for line in contract.lines
            for period, history in histories.get(line.id, {}).items()
            if history[0].proration != line.proration and (policy := kept_policy(history))
        }
        stored = [getattr(contract, name) for name in _NAMES]
        # MRR is as of some day before it next changes.
        set_figures(contract, contract.mrr_changes_on - DAY if contract.mrr_changes_on else date.max, kept)
        for (name, label), has in zip(_NAMES.items(), stored, strict=True):
            if has != (right := getattr(contract, name)):
                yield f"Contract {contract.reference}: its {label} is {_text(has)}, but its lines give {_text(right)}."
        for line in contract.lines:
            through = contract.scheduled_through
            periods = periods_starting(line.timeline, date.min, through) if through else ()
            if scheduled.get(line.id, (0, 0)) != (
                len(periods),
                0 if line.metered else sum(amounts(line, periods, kept)),
            ):
                yield f"Contract {contract.reference}, line {line.number}: its schedules are not what its terms give."


def _text(value: object) -> str:
    return plain(value) if isinstance(value, Decimal) else str(value or "empty")
