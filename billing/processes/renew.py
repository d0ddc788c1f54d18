from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

from django import forms
from django.db.models import Exists, OuterRef, QuerySet

from background.context import Context
from background.process import register
from billing.calc.lines import Line, Version
from billing.calc.money import PRICE_PLACES
from billing.calc.pricing import moved_price
from billing.calc.renewal import renewal_end, renewal_reference
from billing.calc.terms import DAY, LATEST_DATE
from billing.catalogue.structures import store_copies
from billing.contracts.figures import FIGURE_COLUMNS, figures_of
from billing.contracts.lines import insert_lines
from billing.contracts.loading import LoadedContract, load_contracts
from billing.db.sql import copy_rows, new_ids
from billing.history.trail import record
from billing.models import Contract
from billing.models.fields import REFERENCE_LENGTH
from billing.processes.base import ContractProcess, eligible, percent_field


@register
class RenewContracts(ContractProcess):
    name = "renew_contracts"
    label = "Renew Contracts"
    description = "Drafts a renewal of each contract that ends soon, from the day after its end."
    scope_size = 500

    class Parameters(forms.Form):
        days = forms.IntegerField(
            initial=30,
            min_value=0,
            max_value=3660,
            help_text="Renew contracts that end within this many days of the date. Those chosen by name always are.",
        )
        percent = percent_field(initial=0, help_text="Added to the latest prices.")
        length = forms.ChoiceField(initial="months", choices=[("months", "As many months"), ("days", "As many days")])

    def start(self, ctx: Context) -> QuerySet[Contract]:
        # Reaching back as well means that a day on which this did not run loses no renewal.
        window = timedelta(days=ctx.params["days"])
        return Contract.objects.filter(
            ~Exists(Contract.objects.filter(renews=OuterRef("pk"))),
            status__in=[Contract.Status.ACTIVE, Contract.Status.EXPIRED],
            do_not_renew=False,
            end_date__range=(ctx.date - window, ctx.date + window),
        )

    def handle(self, ctx: Context, keys: list[int]) -> None:
        contracts = eligible(
            ctx, keys, load_contracts(keys, lock=True), "active", "expired", otherwise="It is still a draft."
        )
        renewed = dict(Contract.objects.filter(renews__in=keys).values_list("renews", "reference"))
        references = {
            contract.id: renewal_reference(contract.reference, is_renewal=bool(contract.renews_id))
            for contract in contracts
        }
        taken = set(Contract.objects.filter(reference__in=references.values()).values_list("reference", flat=True))
        renewals = []
        for contract in contracts:
            reference = references[contract.id]
            if reason := _why_not(contract, renewed.get(contract.id)):
                ctx.ineligible(contract.id, reason)
            elif reference in taken or len(reference) > REFERENCE_LENGTH:
                advice = "Enter its renewal by hand if there is none, and mark it do-not-renew."
                ctx.reject(
                    contract.id, f"Its renewal cannot be called {reference}: that is taken or too long. {advice}"
                )
            else:
                lines = _renewed_lines(contract, ctx.params["percent"], by_months=ctx.params["length"] == "months")
                if (lines[0].end or LATEST_DATE) > LATEST_DATE:
                    ctx.reject(contract.id, f"Its renewal would end after {LATEST_DATE}.")
                    continue
                taken.add(reference)
                renewals.append((contract, reference, lines))
        _save(ctx, renewals)


def _continuing(contract: LoadedContract) -> list[Line]:
    return [line for line in contract.lines if line.end == contract.end and not line.one_off and not line.cancelled]


def _why_not(contract: LoadedContract, renewal: str | None) -> str:
    if renewal:
        return f"It has already been renewed, as {renewal}."
    if contract.do_not_renew:
        return "It is marked do-not-renew."
    if not contract.end:
        return "It has no end date, so it needs no renewal."
    return "" if _continuing(contract) else "It has no recurring or usage line that lasts until its end."


def _renewed_lines(contract: LoadedContract, percent: Decimal, *, by_months: bool) -> list[Line]:
    assert contract.end
    continuing, start = _continuing(contract), contract.end + DAY
    anchors = [line.anchor or line.start for line in continuing]
    began = min(line.start for line in contract.lines if not line.one_off)
    end = renewal_end(began, contract.end, anchors=anchors, by_months=by_months)
    lines = []
    for line, anchor in zip(continuing, anchors, strict=True):
        price = line.version_on(contract.end).price
        unit_price, structure = moved_price(price.unit_price, price.structure, percent, PRICE_PLACES)
        version = Version(1, start, price._replace(unit_price=unit_price, structure=structure))
        fresh = replace(line, id=0, first_bill_date=None, billed_elsewhere_through=None, held=False)
        lines.append(replace(fresh, start=start, end=end, anchor=anchor, versions=(version,)))
    return lines


def _save(ctx: Context, renewals: list[tuple[LoadedContract, str, list[Line]]]) -> None:
    if ctx.params["percent"]:
        lines = [line for *_, lines in renewals for line in lines]
        copies = store_copies({structure for line in lines if (structure := line.versions[0].price.structure)})
        for line in lines:
            if structure := (price := line.versions[0].price).structure:
                line.versions = (
                    Version(1, line.start, price._replace(structure=structure._replace(id=copies[structure]))),
                )
    contracts, new_lines, events = [], [], []
    for key, (contract, reference, lines) in zip(new_ids(Contract, len(renewals)), renewals, strict=True):
        figures = figures_of(lines)
        contracts.append(
            (key, reference, contract.company_id, contract.account_id, contract.currency, contract.id, *figures)
        )
        new_lines += [(key, line) for line in lines]
        events += [(contract.id, f"Renewed as {reference}"), (key, f"Drafted as the renewal of {contract.reference}")]
        ctx.add("TCV", figures.tcv or 0, contract.currency)
    copy_rows(Contract, f"id reference company_id account_id currency renews_id {FIGURE_COLUMNS}", contracts)
    insert_lines(new_lines)
    record(ctx.actor, events)
    ctx.add("renewals", len(renewals))
