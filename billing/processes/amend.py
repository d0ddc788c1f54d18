from collections.abc import Iterator
from datetime import date
from decimal import Decimal

from django import forms
from django.db.models import QuerySet

from background.context import Context
from background.process import Mode, register
from billing.calc.entries import kept_policy
from billing.calc.errors import RuleError
from billing.calc.lines import Line, Price
from billing.calc.money import PRICE_PLACES, plain
from billing.calc.pricing import Structure, moved_price
from billing.calc.terms import DAY
from billing.catalogue.structures import store_copies
from billing.changes.proposals import Proposals
from billing.changes.workflow import save_ready
from billing.contracts.billed import load_histories
from billing.contracts.loading import LoadedContract, load_contracts
from billing.models import ChangeLine, ChangeRequest, Contract
from billing.models.fields import IN_CALENDAR
from billing.processes.base import ContractProcess, eligible, percent_field


@register
class AmendPrices(ContractProcess):
    name = "amend_prices"
    label = "Amend Prices"
    description = "Makes ready change requests that move prices by a percentage. Apply Change Requests applies them."
    modes = (Mode.QUEUEABLE,)
    needs_selection = True
    scope_size = 500

    class Parameters(forms.Form):
        percent = percent_field(help_text="Such as 3.5 for a rise, or -10 for a cut.")
        effective_date = forms.DateField(required=False, validators=IN_CALENDAR, help_text="Empty: the run's date.")
        rounding = forms.ChoiceField(
            initial="none",
            choices=[("none", "None"), ("currency", "To the currency's places"), ("whole", "To whole amounts")],
        )
        timing = forms.ChoiceField(
            initial="immediately",
            choices=[("immediately", "On that date"), ("next_period", "From the first unbilled period on or after it")],
        )

    def start(self, ctx: Context) -> QuerySet[Contract]:
        return Contract.objects.filter(status=Contract.Status.ACTIVE)

    def handle(self, ctx: Context, keys: list[int]) -> None:
        percent, effective = ctx.params["percent"], ctx.params["effective_date"] or ctx.date
        contracts = _without_open_request(ctx, keys)
        lines = [line for contract in contracts for line in contract.lines]
        starts = (
            _first_unbilled(lines, effective)
            if ctx.params["timing"] == "next_period"
            else {line.id: effective for line in lines}
        )
        moves = {
            contract.id: [
                (line, day, price)
                for line in contract.lines
                if line.id in starts
                for day, price in _moved_prices(line, starts[line.id], percent, ctx.params["rounding"])
            ]
            for contract in contracts
        }
        copies = store_copies({price.structure for moved in moves.values() for *_, price in moved if price.structure})
        rows = {key: [_change_line(*move, copies) for move in moved] for key, moved in moves.items()}
        proposals = Proposals(rows, [row for listed in rows.values() for row in listed], ctx.date)
        reason, requests = f"Prices {'up' if percent > 0 else 'down'} {plain(abs(percent))}%", []
        for contract in contracts:
            if not rows[contract.id]:
                ctx.skip(contract.id, f"None of its prices would move on or after {effective}.")
                continue
            try:
                proposals.outcome(contract, None, rows[contract.id])
            except RuleError as error:
                ctx.reject(contract.id, str(error))
            else:
                requests.append((ChangeRequest(contract_id=contract.id, reason=reason), rows[contract.id]))
        save_ready(requests, ctx.actor)
        ctx.add("change requests", len(requests))


def _without_open_request(ctx: Context, keys: list[int]) -> list[LoadedContract]:
    refusal = "Only an active contract's prices can be amended, and this one's status is {status}."
    contracts = eligible(ctx, keys, load_contracts(keys, lock=True), "active", otherwise=refusal)
    requests = ChangeRequest.objects.filter(
        contract__in=[contract.id for contract in contracts], status__in=ChangeRequest.OPEN
    )
    busy = set(requests.values_list("contract", flat=True))
    for key in busy:
        ctx.reject(key, "It has an open change request. Apply or reject that first.")
    return [contract for contract in contracts if contract.id not in busy]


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


def _change_line(line: Line, day: date, price: Price, copies: dict[Structure, int]) -> ChangeLine:
    pricing_id = copies[price.structure] if price.structure else None
    return ChangeLine(line_id=line.id, effective_date=day, unit_price=price.unit_price, pricing_id=pricing_id)
