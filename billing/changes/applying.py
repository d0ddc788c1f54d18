"""Applying change requests that Proposals has passed."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date

from django.db import transaction
from django.db.models import Count, F

from background.actors import Actor
from billing.calc.changes import Outcome
from billing.calc.entries import Kind
from billing.calc.errors import NotEligible, RuleError
from billing.calc.lines import Line, span
from billing.catalogue.tax_table import TaxTable
from billing.changes.proposals import Proposals, effect_of, lines_of_requests
from billing.changes.requests import open_requests, request_fact
from billing.contracts.billed import BillingHistory, kept_policies, load_histories
from billing.contracts.drafts import remove_drafts
from billing.contracts.events import happened
from billing.contracts.figures import revalue
from billing.contracts.lines import insert_lines, insert_versions, values_by_line
from billing.contracts.loading import load_contracts
from billing.contracts.reopening import reopen
from billing.db.contracts import CONTRACTS, LINES, LoadedContract
from billing.db.sql import execute
from billing.history.trail import differences, record
from billing.invoicing.charging import keep_purchase_orders
from billing.invoicing.discarding import discard
from billing.invoicing.documents import lock_with_drafts
from billing.invoicing.drafts import DraftDocument, add_up, insert_documents
from billing.invoicing.totals import recompute_totals
from billing.models import BillingSettings, ChangeRequest, Contract, Document, Usage
from billing.results import OperationResult


class AppliedChange:
    def __init__(
        self, request: ChangeRequest, contract: LoadedContract, outcome: Outcome, renewal: Contract | None
    ) -> None:
        self.request, self.contract, self.outcome, self.renewal = request, contract, outcome, renewal
        self.before = {line.number: line for line in contract.lines}
        self.end = span(outcome.lines)[1]
        self.ends_early = (self.end or date.max) < (contract.end or date.max)
        self.withdraws_renewal = bool(self.ends_early and renewal and renewal.status == Contract.Status.DRAFT)
        ends = {line.id: line.end for line in contract.lines}
        self.moved = [line for line in outcome.lines if line.id not in ends or line.end != ends[line.id]]
        # Each line that differs, with the start of the first period that may.
        self.touched = [(line, self._since(line)) for line in outcome.lines if line.number in outcome.first_day]

    def _since(self, line: Line) -> date:
        longer = max(line, self.before.get(line.number, line), key=lambda line: line.timeline.end)
        period = longer.timeline.nearest(self.outcome.first_day[line.number])
        return period.start if period else line.start


@dataclass
class Applied(OperationResult[AppliedChange]):
    credit_notes: list[DraftDocument] = field(default_factory=list)
    discarded: list[int] = field(default_factory=list)


@transaction.atomic
def apply_requests(contract_ids: Sequence[int], *, day: date, actor: Actor) -> Applied:
    """Apply the ready request of each of these contracts."""
    result, contracts = Applied(), lock_with_drafts(contract_ids)
    requests = _ready_requests(contract_ids, result)
    rows = lines_of_requests(requests)
    proposals = Proposals(contract_ids, [row for listed in rows.values() for row in listed], day)
    for request in requests:
        contract, renewal = contracts[request.contract_id], proposals.renewals.get(request.contract_id)
        try:
            outcome = proposals.outcome(contract, request.end_date, rows[request.pk])
        except RuleError as error:
            result.refuse(contract.id, RuleError(str(error)))  # Even one that changes nothing blocks the next.
            continue
        result.done.append(change := AppliedChange(request, contract, outcome, renewal))
        if renewal and not change.withdraws_renewal:
            result.warn(
                contract.id, f"Its renewal {renewal.reference} was made before this change, and stays as it is."
            )
    result.credit_notes, result.discarded = _apply_all(result.done, contracts, day=day, actor=actor)
    shortened = [change.contract.id for change in result.done if change.moved]
    stranded = Usage.objects.filter(line__contract__in=shortened, date__gt=F("line__end_date"))
    for key, count in stranded.values_list("line__contract").annotate(Count("id")):
        result.warn(key, f"Usage records dated after the new end, which are not billed: {count:,}.")
    return result


def _ready_requests(contract_ids: Sequence[int], result: Applied) -> list[ChangeRequest]:
    needs_approval = BillingSettings.current().changes_need_approval
    found, ready = open_requests(contract_ids), []
    for key in contract_ids:
        if not (request := found.get(key)) or request.status != ChangeRequest.Status.READY:
            result.refuse(key, NotEligible("It has no change request that is ready."))
        elif needs_approval and not request.approved_by:
            result.refuse(key, RuleError("Its change request waits for a second user's approval."))
        else:
            ready.append(request)
    return ready


def _apply_all(
    applications: Sequence[AppliedChange], contracts: dict[int, LoadedContract], *, day: date, actor: Actor
) -> tuple[list[DraftDocument], list[int]]:
    """Returns the credit notes drafted and the ids of the drafts discarded. `books` are all that are locked."""
    if not applications:
        return [], []
    _close_requests(applications)
    outdated = {
        entry.document_id
        for periods in load_histories(
            [(line.id, since, date.max) for a in applications for line, since in a.touched if line.id]
        ).values()
        for history in periods.values()
        for entry in history
        if entry.document_id and entry.kind == Kind.CHARGE and not entry.complete
    }
    _save_lines(applications)
    _save_contracts(applications, day, actor)
    discarded = discard(outdated, contracts, actor)
    touched = [(a.contract, line, since) for a in applications for line, since in a.touched]
    reopen(touched)
    revalue(touched, day, moved={line.id for a in applications for line in a.moved})
    # A line is never billed to beyond its end, even where moving the end moves no money.
    recompute_totals(a.contract.id for a in applications if a.moved)
    return _credit_old_terms(applications, day, actor), discarded


def _close_requests(applications: Sequence[AppliedChange]) -> None:
    kept = kept_policies(line for a in applications for line in (*a.contract.lines, *a.outcome.lines))
    effects = {a.request.pk: effect_of(a.contract, a.outcome, kept) for a in applications}
    execute(
        "UPDATE billing_changerequest SET status = 'applied', effect = value FROM jsonb_each(%s) WHERE id = key::int8",
        json.dumps(effects),
    )


def _save_lines(applications: Sequence[AppliedChange]) -> None:
    added, versions, edited = [], [], []
    for a in applications:
        for line, _ in a.touched:
            if not (old := a.before.get(line.number)):
                line.contract_id = a.contract.id
                added.append(line)
                continue
            versions += [(a.request.pk, line, version) for version in line.versions if version not in old.versions]
            if (line.end, line.tax_codes) != (old.end, old.tax_codes):
                edited.append(line)
        a.contract.lines = a.outcome.lines
    insert_lines(added)
    insert_versions(versions)
    LINES.update(edited, "end", "tax_codes")


def _save_contracts(applications: Sequence[AppliedChange], day: date, actor: Actor) -> None:
    withdrawn = load_contracts((a.renewal.pk for a in applications if a.renewal and a.withdraws_renewal), lock=True)
    remove_drafts([renewal for renewal in withdrawn.values() if renewal.is_draft], actor)
    moved, facts = [], []
    for a in applications:
        contract = a.contract
        old = {"status": contract.status, "do_not_renew": contract.do_not_renew}
        if contract.status == Contract.Status.EXPIRED and a.end != contract.end and (a.end or day) >= day:
            contract.status = Contract.Status.ACTIVE.value
        contract.do_not_renew |= a.ends_early
        if (new := {"status": contract.status, "do_not_renew": contract.do_not_renew}) != old:
            moved.append(contract)
        old |= values_by_line(a.before[line.number] for line, _ in a.touched if line.number in a.before)
        new |= values_by_line(line for line, _ in a.touched)
        facts.append(request_fact(a.request, "applied", {"status": "ready"}, {"status": "applied"}))
        facts.append(happened(contract, "changed", *differences(old, new)))
    CONTRACTS.update(moved, "status", "do_not_renew")
    record(actor, facts)


def _credit_old_terms(applications: Sequence[AppliedChange], day: date, actor: Actor) -> list[DraftDocument]:
    records = BillingHistory([(line, since, date.max) for a in applications for line, since in a.touched])
    drafts = []
    for a in applications:
        credits = []
        for line in (line for line, _ in a.touched if not line.held):
            try:
                entries, _ = records.differences(line, records.billed_periods(line))
            except RuleError:
                continue  # usage that cannot be priced; Billing names it
            credits += [entry for entry in entries if entry.kind == Kind.CREDIT]
        if credits:
            contract, reason = a.contract, a.request.reason or "Change of contract"
            parties = (contract.company_id, contract.account_id, contract.id)
            drafts.append(
                DraftDocument(*parties, contract.currency, day, day, Document.Origin.CHANGE, reason, entries=credits)
            )
    add_up(drafts, records.histories)
    keep_purchase_orders(drafts, records.histories)
    insert_documents(drafts, TaxTable(), actor)
    return drafts
