"""Billed amounts agree with the contracts, no period is billed twice, and totals agree with the documents."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from decimal import Decimal
from itertools import combinations, groupby
from typing import NamedTuple

from billing.calc.entries import History, Kind, days_covered
from billing.calc.errors import RuleError
from billing.calc.lines import Line
from billing.calc.money import ZERO, currency_places, plain
from billing.calc.periods import periods_due
from billing.calc.terms import DAY
from billing.contracts.billed import BillingHistory
from billing.contracts.daily_totals import Amounts, mrr_by_day
from billing.contracts.loading import load_contracts
from billing.contracts.reopening import billing_date_of
from billing.db.contracts import LoadedContract
from billing.db.sql import as_array, fetch
from billing.models import Contract
from billing.verify.figures import figure_faults


class _Totals(NamedTuple):
    net: Decimal
    billed_to: date | None
    entries: int


def faults(contract_ids: list[int], mrr: Amounts) -> Iterator[str]:
    """Adds the contracts' changes of MRR to `mrr`."""
    contracts = load_contracts(contract_ids).values()
    records = BillingHistory([(line, date.min, date.max) for contract in contracts for line in contract.lines])
    stored = _stored_totals(contract_ids)
    for contract in contracts:
        for line in contract.lines:
            # Usage that cannot be priced is still due, and Billing names it.
            with suppress(RuleError):
                for fault in _period_faults(contract, line, records):
                    yield f"Contract {contract.reference}, line {line.number}: {fault}"
        for fault in _total_faults(contract, records, stored[contract.id]):
            yield f"Contract {contract.reference}: {fault}"
    yield from figure_faults([contract for contract in contracts if not contract.is_draft], records.histories)
    for key, change in mrr_by_day(contracts).items():
        mrr[key] += change


def _period_faults(contract: LoadedContract, line: Line, records: BillingHistory) -> Iterator[str]:
    histories = records.histories.get(line.id, {})
    if contract.status == Contract.Status.DRAFT:
        if histories:
            yield "it has been billed, though the contract is a draft."
        return
    was_changed = bool(line.original_end or line.superseded) or len(line.versions) > 1
    due_from = date.min + DAY if line.held else contract.next_billing_date or date.max
    settled, _ = periods_due(line.timeline, date.min, due_from - DAY)
    periods = sorted({*settled, *records.billed_periods(line)})
    for period, entries in groupby(records.differences(line, periods)[0], key=lambda entry: entry.period):
        history = histories.get(period, ())
        # Short of a change, late usage or a credit, nothing can make a billed period due again.
        may_have_moved = was_changed or line.metered or not history or any(entry.reverses_id for entry in history)
        if may_have_moved and billing_date_of(line, period) >= due_from:
            continue
        if _is_billed_twice(history):
            yield f"the period from {period} is billed twice."
        else:
            gap = sum((entry.net for entry in entries), ZERO)
            how = "more" if gap < 0 else "less"
            yield f"the period from {period} is billed {plain(abs(gap), line.places)} {how} than the contract says."


def _is_billed_twice(history: History) -> bool:
    covered = [set(days_covered(entry, history)) for entry in history if entry.kind == Kind.CHARGE]
    return any(one & other for one, other in combinations(covered, 2))


def _stored_totals(contract_ids: list[int]) -> dict[int, _Totals]:
    sql = "SELECT id, total_billed, billed_to, entries_totalled FROM billing_contract WHERE id = ANY (%s::bigint[])"
    return {key: _Totals(*totals) for key, *totals in fetch(sql, as_array(contract_ids))}


def _total_faults(contract: LoadedContract, records: BillingHistory, stored: _Totals) -> Iterator[str]:
    count, net, ends = 0, ZERO, {}
    for line in contract.lines:
        for period, history in records.histories.get(line.id, {}).items():
            complete = [entry for entry in history if entry.complete]
            count += len(complete)
            net += sum([entry.net for entry in complete])
            if (days := sum([entry.days for entry in complete])) > 0:
                ends[line.id] = min(period + DAY * (days - 1), line.end or date.max)
    if count > stored.entries:
        return  # Update Total Billed is due
    if stored.net != net:
        places = currency_places(contract.currency)
        yield f"total billed is {plain(stored.net, places)}, but documents say {plain(net, places)}."
    if stored.billed_to != (billed_to := max(ends.values(), default=None)):
        yield f"billed to is {stored.billed_to}, but documents say {billed_to}."
