"""Working out a month for a scope of contracts."""

from collections.abc import Sequence
from datetime import date
from itertools import groupby, repeat
from operator import attrgetter

from django.db import transaction

from billing.calc.errors import RuleError
from billing.calc.money import ZERO
from billing.calc.months import month_end
from billing.calc.mrr import monthly_changes
from billing.calc.recognition import Recognition, Standing, opening
from billing.closing.facts import (
    Before,
    FactsOfLines,
    first_periods_credited,
    load_before,
    load_billed,
    with_late_facts,
)
from billing.contracts.loading import load_contracts
from billing.db.closing import CONTRACT_MONTHS, ContractMonth
from billing.db.contracts import LoadedContract
from billing.db.sql import Row, copy_rows
from billing.models.closing import ClosedMonth, MrrChange
from billing.results import OperationResult

_NEW = Before(ZERO, {})


@transaction.atomic
def recognise(
    contract_ids: Sequence[int], *, last_day: date, closing: Sequence[ClosedMonth] = ()
) -> OperationResult[ContractMonth]:
    """Stored with those months that are `closing`. Without any, it is only worked out."""
    result: OperationResult[ContractMonth] = OperationResult()
    contracts = result.eligible(contract_ids, load_contracts(contract_ids, lock=True))
    earlier = ClosedMonth.objects.closed().filter(last_day__lt=last_day).latest_of_each()
    into = {month.company_id: month for month in closing}
    for company_id, group in groupby(sorted(contracts, key=attrgetter("company_id")), key=attrgetter("company_id")):
        months, changes = _work_out(list(group), last_day, earlier.get(company_id), result)
        result.done += months
        if month := into.get(company_id):
            CONTRACT_MONTHS.insert(months, month_id=repeat(month.pk))
            columns = ["month_id", "contract_id", "account_id", "currency", "last_day", "amount"]
            copy_rows(MrrChange, columns, ((month.pk, *change) for change in changes))
    return result


def _work_out(
    contracts: list[LoadedContract], last_day: date, earlier: ClosedMonth | None, result: OperationResult[ContractMonth]
) -> tuple[list[ContractMonth], list[Row]]:
    """For one company, whose `earlier` close there may be. Returns the contracts' months and their changes of MRR."""
    eve = month_end(last_day, -1)
    before = load_before((contract.id for contract in contracts), earlier) if earlier else {}
    standings = _still_standing(before, earlier, last_day) if earlier else {}
    lines = [(line, standings.get(line.id)) for contract in contracts for line in contract.lines]
    counted = {line.id: standing.last_document if standing else 0 for line, standing in lines}
    billed = load_billed(counted, last_day, is_first_close=not earlier)
    known = FactsOfLines([(line, standing.since if standing else date.min) for line, standing in lines], last_day)
    facts, facts_then = known.on(last_day), None if earlier else known.on(eve)
    months, changes = [], []
    for contract in contracts:
        month = Recognition()
        try:
            for line in contract.lines:
                new = billed[line.id]
                month.add(line, last_day, facts, standings.get(line.id) or opening(line, eve, new, facts_then), new)
        except RuleError as error:
            result.refuse(contract.id, error)
            continue
        mrr = before.get(contract.id, _NEW).mrr
        for day, change in monthly_changes(contract.lines, last_day, eve if earlier else None, mrr).items():
            changes.append((contract.id, contract.account_id, contract.currency, day, change))
            mrr += change
        amounts = (month.billed, month.brought_in, month.recognised, month.balance, mrr)
        goes_on = month.goes_on or bool(mrr)
        months.append(
            ContractMonth(contract.id, contract.currency, *amounts, goes_on, month.to_earn(last_day), month.standings)
        )
    return months, changes


def _still_standing(before: dict[int, Before], earlier: ClosedMonth, last_day: date) -> dict[int, Standing]:
    """By line id. Where something has since reached into periods that were over, those are to be valued again."""
    standings = {key: standing for contract in before.values() for key, standing in contract.standings.items()}
    reached = [key for late in with_late_facts(before, earlier) for key in before[late].standings]
    credited = first_periods_credited(standings, last_day)
    reached += [key for key, period in credited.items() if period < standings[key].since]
    return standings | {key: standings[key]._replace(final=ZERO, since=date.min) for key in reached}
