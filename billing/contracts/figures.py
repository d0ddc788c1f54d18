"""The figures that a contract takes from its lines: its dates, TCV and MRR."""

from collections.abc import Collection, Iterable, Sequence
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from background.keys import batched
from billing.calc.lines import Line, span
from billing.calc.money import ZERO
from billing.calc.valuation import KeptPolicies, monthly_recurring_revenue, total_contract_value
from billing.contracts.billed import kept_policies
from billing.contracts.loading import LoadedContract, load_contracts
from billing.contracts.schedules import remake_schedules, reprice_schedules
from billing.db.sql import update_rows
from billing.models import Contract


class Figures(NamedTuple):
    """Named as Contract's columns."""

    start_date: date | None = None
    end_date: date | None = None
    tcv: Decimal | None = None
    mrr: Decimal = ZERO
    mrr_changes_on: date | None = None


FIGURE_COLUMNS = " ".join(Figures._fields)
_BOOKS_IN_MEMORY = 1000


def figures_of(lines: Sequence[Line], day: date = date.min, kept: KeptPolicies | None = None) -> Figures:
    """MRR is as of the day; for a draft, as of its start."""
    if not lines:
        return Figures()
    return Figures(*span(lines), total_contract_value(lines, kept or {}), *monthly_recurring_revenue(lines, day))


def refresh_drafts(contract_ids: Iterable[int]) -> None:
    """Call after editing the lines of drafts."""
    for batch in batched(contract_ids, _BOOKS_IN_MEMORY):
        drafts = [
            contract
            for contract in load_contracts(batch, lock=True).values()
            if contract.status == Contract.Status.DRAFT
        ]
        update_rows(Contract, FIGURE_COLUMNS, [(contract.id, *figures_of(contract.lines)) for contract in drafts])


def revalue(touched: Sequence[tuple[LoadedContract, Line, date]], day: date, *, moved: Collection[int] = ()) -> None:
    """After these lines changed from these periods on, bring their schedules and their contracts' figures along.

    `moved` holds the ids of those that are new, or whose end has changed.
    """
    contracts = {contract.id: contract for contract, _, _ in touched}.values()
    kept = kept_policies(line for contract in contracts for line in contract.lines)
    remake_schedules([each for each in touched if each[1].id in moved], kept)
    reprice_schedules([each for each in touched if each[1].id not in moved], kept)
    as_of = {Contract.Status.DRAFT.value: date.min, Contract.Status.EXPIRED.value: date.max}
    rows = [(contract.id, *figures_of(contract.lines, as_of.get(contract.status, day), kept)) for contract in contracts]
    update_rows(Contract, FIGURE_COLUMNS, rows)


def advance_mrr(contracts: Iterable[LoadedContract], day: date) -> None:
    """MRR moves with time alone, as lines and prices start and end."""
    stale = [contract for contract in contracts if contract.mrr_changes_on and contract.mrr_changes_on <= day]
    rows = [(contract.id, *monthly_recurring_revenue(contract.lines, day)) for contract in stale]
    update_rows(Contract, "mrr mrr_changes_on", rows)
