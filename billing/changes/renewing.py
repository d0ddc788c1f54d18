"""Drafting renewals."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from django.db import transaction

from background.actors import Actor
from billing.calc.errors import NotEligible, RuleError
from billing.calc.lines import Line, Version
from billing.calc.money import PRICE_PLACES
from billing.calc.pricing import moved_price
from billing.calc.renewal import renewal_end, renewal_reference
from billing.calc.terms import DAY, LATEST_DATE
from billing.catalogue.structures import store_copies
from billing.contracts.drafts import write_drafts
from billing.contracts.events import happened
from billing.contracts.loading import load_contracts, load_headers
from billing.db.contracts import CONTRACTS, LoadedContract
from billing.db.sql import by_reference
from billing.history.permissions import check_may
from billing.history.trail import record
from billing.models import Contract
from billing.models.fields import REFERENCE_LENGTH
from billing.results import OperationResult


def why_not_renewable(contract: LoadedContract, renewal: str | None) -> str:
    """`renewal` is the reference of the one that it has, if any."""
    if contract.is_draft:
        return "It is still a draft."
    if renewal:
        return f"It has already been renewed, as {renewal}."
    if contract.do_not_renew:
        return "It is marked do-not-renew."
    if not contract.end:
        return "It has no end date, so it needs no renewal."
    return "" if _continuing(contract) else "It has no recurring or usage line that lasts until its end."


@transaction.atomic
def renew(
    contract_ids: Sequence[int], *, percent: Decimal, by_months: bool, actor: Actor
) -> OperationResult[LoadedContract]:
    result: OperationResult[LoadedContract] = OperationResult()
    found = load_contracts(contract_ids, lock=True)
    contracts = result.eligible(contract_ids, found)
    renewed = dict(Contract.objects.filter(renews__in=contract_ids).values_list("renews", "reference"))
    references = {each.id: renewal_reference(each.reference, is_renewal=bool(each.renews_id)) for each in contracts}
    taken = set(by_reference(Contract, references.values(), "id"))
    for contract in contracts:
        reference = references[contract.id]
        try:
            if reason := why_not_renewable(contract, renewed.get(contract.id)):
                raise NotEligible(reason)
            if reference in taken or len(reference) > REFERENCE_LENGTH:
                advice = "Enter its renewal by hand if there is none, and mark it do-not-renew."
                raise RuleError(f"Its renewal cannot be called {reference}: that is taken or too long. {advice}")
            lines = _renewed_lines(contract, percent, by_months=by_months)
            if (lines[0].end or LATEST_DATE) > LATEST_DATE:
                raise RuleError(f"Its renewal would end after {LATEST_DATE}.")
        except RuleError as error:
            result.refuse(contract.id, error)
            continue
        taken.add(reference)
        parties = (contract.company_id, contract.account_id)
        result.done.append(
            LoadedContract(
                reference,
                *parties,
                contract.currency,
                purchase_order=contract.purchase_order,
                renews_id=contract.id,
                lines=lines,
            )
        )
    if percent:
        lines = [line for renewal in result.done for line in renewal.lines]
        copies = store_copies({structure for line in lines if (structure := line.versions[0].price.structure)}, actor)
        for line in lines:
            if structure := (price := line.versions[0].price).structure:
                line.versions = (Version(1, line.start, price._replace(structure=copies[structure])),)
    write_drafts(result.done, {}, actor)
    record(
        actor,
        (happened(found[each.renews_id or 0], "renewed", new={"renewal": each.reference}) for each in result.done),
    )
    return result


@transaction.atomic
def set_do_not_renew(contract_id: int, do_not_renew: bool, actor: Actor) -> None:
    check_may(actor, "change", Contract)
    contract = load_headers([contract_id], lock=True)[contract_id]
    if do_not_renew and (renewal := Contract.objects.filter(renews=contract_id).first()):
        raise RuleError(f"It has been renewed as {renewal}. Delete that draft first, or end it if it is active.")
    if contract.do_not_renew == do_not_renew:
        raise RuleError(f"It is {'already' if do_not_renew else 'not'} marked do-not-renew.")
    contract.do_not_renew = do_not_renew
    CONTRACTS.update([contract], "do_not_renew")
    record(actor, [happened(contract, "edited", {"do_not_renew": not do_not_renew}, {"do_not_renew": do_not_renew})])


def _continuing(contract: LoadedContract) -> list[Line]:
    return [line for line in contract.lines if line.end == contract.end and not line.one_off and not line.cancelled]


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
