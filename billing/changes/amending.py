"""Change requests that move prices by a percentage."""

from collections.abc import Iterator, Sequence
from datetime import date
from decimal import Decimal

from django.db import transaction

from background.actors import Actor
from billing.calc.entries import kept_policy
from billing.calc.errors import NothingToDo
from billing.calc.lines import Line, Price
from billing.calc.money import PRICE_PLACES, plain
from billing.calc.pricing import Structure, moved_price
from billing.calc.terms import DAY
from billing.catalogue.structures import store_copies
from billing.changes.requests import GivenRequest, insert_ready
from billing.contracts.billed import load_histories
from billing.contracts.loading import load_contracts
from billing.models import ChangeLine, ChangeRequest
from billing.results import OperationResult, Saved


@transaction.atomic
def amend_prices(
    contract_ids: Sequence[int],
    percent: Decimal,
    *,
    effective: date,
    rounding: str,
    next_period: bool,
    day: date,
    actor: Actor,
) -> OperationResult[Saved]:
    result: OperationResult[Saved] = OperationResult()
    found = load_contracts(contract_ids, lock=True)
    refusal = "Only an active contract's prices can be amended, and this one's status is {status}."
    contracts = result.eligible(contract_ids, found, "active", otherwise=refusal)
    lines = [line for contract in contracts for line in contract.lines]
    starts = _first_unbilled(lines, effective) if next_period else {line.id: effective for line in lines}
    moves = {}
    for contract in contracts:
        moved = [
            (line, since, price)
            for line in contract.lines
            if line.id in starts
            for since, price in _moved_prices(line, starts[line.id], percent, rounding)
        ]
        if moved:
            moves[contract.id] = moved
        else:
            result.refuse(contract.id, NothingToDo(f"None of its prices would move on or after {effective}."))
    copies = store_copies(
        {price.structure for moved in moves.values() for *_, price in moved if price.structure}, actor
    )
    reason = f"Prices {'up' if percent > 0 else 'down'} {plain(abs(percent))}%"
    wanted = [
        GivenRequest(ChangeRequest(contract_id=key, reason=reason), [_change_line(*move, copies) for move in moved])
        for key, moved in moves.items()
    ]
    made = insert_ready(wanted, found, day=day, actor=actor)
    result.done = made.done
    result.refused += [(wanted[position].request.contract_id, error) for position, error in made.refused]
    return result


def _first_unbilled(lines: list[Line], day: date) -> dict[int, date]:
    """By line, the first period that starts on or after the day and after all that are billed, if there is one."""
    histories, starts = load_histories([(line.id, day, date.max) for line in lines]), {}
    for line in lines:
        billed = (start for start, history in histories.get(line.id, {}).items() if kept_policy(history))
        since = max(billed, default=day - DAY) + DAY
        period = line.timeline.nearest(since)
        if period and period.start < since:
            period = line.timeline.nearest(period.end + DAY)
        if period and period.start >= since:
            starts[line.id] = period.start
    return starts


def _moved_prices(line: Line, day: date, percent: Decimal, rounding: str) -> Iterator[tuple[date, Price]]:
    """The price on the day, and each that was agreed for later, moved."""
    if line.cancelled or day > (line.start if line.one_off else line.end or day):
        return
    places = {"none": PRICE_PLACES, "currency": line.places, "whole": 0}[rounding]
    later = [version for version in line.versions if day < version.starts <= (line.end or date.max)]
    previous = None
    for _, starts, price in {version.number: version for version in (line.version_on(day), *later)}.values():
        current = (price.unit_price, price.structure)
        unit_price, structure = moved_price(*current, percent, places)
        if current != previous and current != (unit_price, structure):
            yield max(starts, day), price._replace(unit_price=unit_price, structure=structure)
        previous = current


def _change_line(line: Line, day: date, price: Price, copies: dict[Structure, Structure]) -> ChangeLine:
    pricing_id = copies[price.structure].id if price.structure else None
    return ChangeLine(line_id=line.id, effective_date=day, unit_price=price.unit_price, pricing_id=pricing_id)
