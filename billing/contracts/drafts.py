"""Saving and deleting draft contracts."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import fields, replace
from datetime import date
from typing import Any

from django.db import transaction
from django.db.models import Max, Min

from background.actors import Actor
from billing.calc.errors import Conflict, RuleError
from billing.calc.lines import Line, check_line, is_opening
from billing.calc.periods import MOST_PERIODS
from billing.calc.prices import with_later_prices
from billing.calc.terms import days_in
from billing.catalogue.currencies import check_in_use
from billing.catalogue.default_tax import default_tax_codes
from billing.catalogue.deleting import check_unused
from billing.catalogue.tax_table import known_tax_codes
from billing.contracts.events import happened
from billing.contracts.figures import set_figures
from billing.contracts.lines import insert_lines, line_values, save_structures_of, update_lines, values_by_line
from billing.contracts.loading import load_contracts, load_headers
from billing.contracts.usage import check_usage
from billing.db.contracts import CONTRACTS, RENEWAL_TERMS, DraftContract, LoadedContract
from billing.db.sql import references_of, update_rows
from billing.history.permissions import check_may
from billing.history.trail import edit, record
from billing.models import Account, Company, Contract, ContractLine, Usage
from billing.models.settings import BillingSettings
from billing.results import Effect, OperationResult, Saved

_GIVEN = [field.name for field in fields(DraftContract) if not field.kw_only and field.name != "id"]


class ContractValues:
    """Contracts as the trail shows them, with the parties by their references."""

    def __init__(self, contracts: Collection[DraftContract]) -> None:
        self._accounts = references_of(Account, {contract.account_id for contract in contracts})
        self._companies = references_of(Company, {contract.company_id for contract in contracts})

    def own(self, contract: DraftContract) -> dict[str, Any]:
        values = {name: getattr(contract, name) for name in _GIVEN}
        values["account"] = self._accounts[values.pop("account_id")]
        values["company"] = self._companies[values.pop("company_id")]
        return values

    def whole(self, contract: DraftContract) -> dict[str, Any]:
        return self.own(contract) | values_by_line(contract.lines)


def why_fixed(contract: LoadedContract | Contract) -> str:
    if contract.status == Contract.Status.DRAFT:
        return ""
    return f"{contract.reference} is {contract.status}, and changes only through a change request."


@transaction.atomic
def save_drafts(drafts: Sequence[DraftContract], *, today: date, actor: Actor) -> OperationResult[Saved]:
    """A stored draft gets exactly the lines given, which keep their identity by number.

    A contract that is no longer a draft may be given as it stands, and is left unchanged. How it renews is not
    compared: `set_renewal_terms` changes that.
    """
    stored = load_contracts((draft.id for draft in drafts if draft.id), lock=True)
    values, tax_codes = ContractValues([*drafts, *stored.values()]), known_tax_codes()
    used = _days_used(stored.values())
    renewed = load_contracts(old.renews_id for old in stored.values() if old.is_draft and old.renews_id)
    _fill_in(drafts, stored)
    result: OperationResult[Saved] = OperationResult()
    sound: list[tuple[int, LoadedContract]] = []
    for position, draft in enumerate(drafts):
        old = stored.get(draft.id)
        if draft.id and not old:
            errors = [RuleError(f"{draft.reference} has been deleted.")]
        elif old and not old.is_draft:
            errors = list(_alterations(draft, old, values))
        elif old and values.whole(draft) == values.whole(old):
            errors = []
        elif not (errors := [*_errors(draft, old, used, tax_codes, today, actor), *_overlaps(draft, old, renewed)]):
            sound.append((position, _as_loaded(draft, old)))
            continue
        result.refused += [(position, error) for error in errors]
        if not errors:
            result.done.append(Saved(position, draft.id, Effect.UNCHANGED))
    write_drafts([contract for _, contract in sound], stored, actor, values)
    for position, contract in sound:
        result.done.append(Saved(position, contract.id, Effect.UPDATED if contract.id in stored else Effect.CREATED))
    return result


def _fill_in(drafts: Sequence[DraftContract], stored: dict[int, LoadedContract]) -> None:
    """Give them the defaults for what they leave open, and the later prices that a renewal took over."""
    auto_renew = any(draft.auto_renew is None for draft in drafts) and BillingSettings.current().auto_renew
    untaxed = {
        (draft.account_id, draft.company_id, line.product_id)
        for draft in drafts
        for line in draft.lines
        if not line.tax_codes
    }
    default_codes = default_tax_codes(untaxed)
    for draft in drafts:
        old = stored.get(draft.id)
        if draft.auto_renew is None:
            draft.auto_renew = auto_renew
        for position, line in enumerate(draft.lines):
            before = old.line(line.number) if old else None
            if before and before.product_id != line.product_id:
                before = None
            if not line.tax_codes and (not before or before.tax_codes):
                line.tax_codes = default_codes[draft.account_id, draft.company_id, line.product_id]
            if before:
                line.succeeds, line.own_terms = before.succeeds, before.own_terms
                if old and old.is_draft and not is_opening(before, before.versions[-1]):
                    draft.lines[position] = with_later_prices(line, before)


def _days_used(contracts: Collection[LoadedContract]) -> dict[int, list[date]]:
    """The first and the last day of each line's usage."""
    metered = [line.id for contract in contracts if contract.is_draft for line in contract.lines if line.metered]
    spans = Usage.objects.filter(line__in=metered).values_list("line").annotate(Min("date"), Max("date"))
    return {line_id: days for line_id, *days in spans}


def _errors(
    draft: DraftContract,
    old: LoadedContract | None,
    used: dict[int, list[date]],
    tax_codes: set[str],
    today: date,
    actor: Actor,
) -> Iterator[RuleError]:
    try:
        check_may(actor, "change" if old else "add", Contract)
        if not old or old.currency != draft.currency:
            check_in_use(draft.currency, today)
    except RuleError as error:
        yield error
    for line in draft.lines:
        try:
            before = old.line(line.number) if old else None
            check_line(line, draft.currency, tax_codes, may_be_cancelled=bool(before and before.cancelled))
            _check_backlog(line, today)
        except RuleError as error:
            yield RuleError(str(error), error.field, line.number)
    lines = {line.number: line for line in draft.lines} if old else {}
    for stored in old.lines if old else ():
        try:
            for day in used.get(stored.id, ()):
                if stored.number not in lines:
                    raise RuleError(f"Line {stored.number} cannot be removed.")
                check_usage(lines[stored.number], day)
        except RuleError as error:
            message = f"{draft.reference} has usage on {day} that would never be billed. {error}"
            yield RuleError(message, part=stored.number)


def _overlaps(
    draft: DraftContract, old: LoadedContract | None, renewed: dict[int, LoadedContract]
) -> Iterator[RuleError]:
    """A renewal's line that is moved back into the term before would bill those days twice."""
    if not old or not (earlier := renewed.get(old.renews_id or 0)):
        return
    for line in (line for line in draft.lines if line.is_service):
        stored, twin = old.line(line.number), earlier.line(line.number)
        is_moved = stored and line.start < stored.start
        if is_moved and twin and twin.end and twin.product_id == line.product_id and line.start <= twin.end:
            message = f"{earlier.reference} bills line {line.number} through {twin.end}. Start the renewal after that."
            yield RuleError(message, "start_date", line.number)


def _check_backlog(line: Line, today: date) -> None:
    """A line with no end escapes the limit on periods, so it is held to those that it is behind by."""
    if line.end or days_in(line.start, today) <= MOST_PERIODS:
        return
    current = line.timeline.nearest(today)
    if current and (count := current.number - line.timeline.numbers[0]) > MOST_PERIODS:
        raise RuleError(
            f"{count:,} periods would be due at once, and the limit is {MOST_PERIODS:,}. "
            "Check the date, or say through when it was billed elsewhere.",
            "start_date",
        )


def _alterations(draft: DraftContract, old: LoadedContract, values: ContractValues) -> Iterator[RuleError]:
    """Lines that are left out are no alteration: a change request may have added them."""
    advice, before = why_fixed(old), values.own(old)
    for name, value in values.own(draft).items():
        if value != before[name] and name not in RENEWAL_TERMS and (name, value) != ("do_not_renew", True):
            yield Conflict(f"This would alter the contract. {advice}", name)
    for line in draft.lines:
        if not (stored := old.line(line.number)):
            yield Conflict(f"This would add line {line.number}. {advice}", "number", line.number)
            continue
        before = line_values(stored) | {"renew": line.renew}
        if name := next((name for name, value in line_values(line).items() if value != before[name]), ""):
            yield Conflict(f"This would alter line {line.number}. {advice}", name, line.number)


def _as_loaded(draft: DraftContract, old: LoadedContract | None) -> LoadedContract:
    given: dict[str, Any] = {name: getattr(draft, name) for name in _GIVEN} | {"import_digest": draft.import_digest}
    contract = replace(old, **given) if old else LoadedContract(**given)
    contract.lines = sorted(draft.lines, key=lambda line: line.number)
    for line in contract.lines:
        stored = old and old.line(line.number)
        line.id, line.held = (stored.id, stored.held) if stored else (0, False)
        if line.own_description == line.product_name:
            line.own_description = ""  # so that it follows the product's name
    return contract


def write_drafts(
    drafts: Sequence[LoadedContract],
    stored: dict[int, LoadedContract],
    actor: Actor,
    values: ContractValues | None = None,
) -> None:
    """Drafts that have been checked. `stored` holds those that exist already, as they were when they were locked."""
    if not drafts:
        return
    values = values or ContractValues([*drafts, *stored.values()])
    new, edited = ([draft for draft in drafts if (draft.id in stored) == side] for side in (False, True))
    CONTRACTS.give_ids([draft for draft in new if not draft.id])
    save_structures_of([line for draft in drafts for line in draft.lines], actor)
    for draft in drafts:
        set_figures(draft)
        for line in draft.lines:
            line.contract_id = draft.id
    CONTRACTS.update(edited)
    CONTRACTS.insert(new, import_digest=[draft.import_digest for draft in new])
    imported = [draft for draft in edited if draft.import_digest]
    update_rows(Contract, ["import_digest"], [(draft.id, draft.import_digest) for draft in imported])
    before = {line.id: line for draft in edited for line in stored[draft.id].lines}
    lines = [line for draft in drafts for line in draft.lines]
    if removed := before.keys() - {line.id for line in lines}:
        ContractLine.objects.filter(id__in=removed).delete()
    update_lines([line for line in lines if line.id and line != before[line.id]])
    insert_lines([line for line in lines if not line.id])
    facts = []
    for draft in drafts:
        old = values.whole(stored[draft.id]) if draft.id in stored else None
        facts.append(edit("contract", draft.id, draft.reference, old, values.whole(draft), draft.id))
    record(actor, facts)


def check_deletable(contract_ids: Collection[int]) -> None:
    check_unused(Contract, contract_ids)
    if Usage.objects.filter(line__contract__in=contract_ids).exists():
        raise RuleError("In use by usage records.")


@transaction.atomic
def delete_drafts(contract_ids: Collection[int], actor: Actor) -> None:
    """All of them or, raising RuleError, none."""
    check_may(actor, "delete", Contract)
    drafts = list(load_contracts(contract_ids, lock=True).values())
    if reason := next(filter(None, map(why_fixed, drafts)), ""):
        raise RuleError(reason)
    check_deletable(contract_ids)
    remove_drafts(drafts, actor)


def remove_drafts(drafts: Sequence[LoadedContract], actor: Actor) -> None:
    if not drafts:
        return
    values = ContractValues(drafts)
    renewed = load_headers(draft.renews_id for draft in drafts if draft.renews_id)
    facts = [edit("contract", draft.id, draft.reference, values.whole(draft), None, draft.id) for draft in drafts]
    for draft in drafts:
        if draft.renews_id:
            facts.append(happened(renewed[draft.renews_id], "renewal_deleted", old={"renewal": draft.reference}))
    record(actor, facts)
    doomed = Contract.objects.filter(id__in=[draft.id for draft in drafts])
    doomed.update(renews=None)  # One of them may follow another.
    doomed.delete()
