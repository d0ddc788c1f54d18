"""Applying change requests that Proposals has passed."""

import json
from collections.abc import Sequence
from datetime import date

from background.actors import Actor
from billing.calc.changes import Outcome
from billing.calc.entries import Kind
from billing.calc.errors import RuleError
from billing.calc.lines import Line, span
from billing.catalogue.tax_table import TaxTable
from billing.changes.proposals import effect_of
from billing.contracts.billed import BillingHistory, kept_policies, load_histories
from billing.contracts.figures import revalue
from billing.contracts.lines import insert_lines, insert_versions, update_ends_and_tax_codes
from billing.contracts.loading import LoadedContract, load_headers
from billing.contracts.reopening import reopen
from billing.db.sql import execute, update_rows
from billing.history.trail import record
from billing.invoicing.discarding import discard
from billing.invoicing.drafts import DraftDocument, add_up, save_drafts
from billing.invoicing.totals import recompute_totals
from billing.models import ChangeRequest, Contract, Document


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


def apply_all(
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
                added.append((a.contract.id, line))
                continue
            versions += [(a.request.pk, line, version) for version in line.versions if version not in old.versions]
            if (line.end, line.tax_codes) != (old.end, old.tax_codes):
                edited.append(line)
        a.contract.lines = a.outcome.lines
    insert_lines(added)
    insert_versions(versions)
    update_ends_and_tax_codes(edited)


def _save_contracts(applications: Sequence[AppliedChange], day: date, actor: Actor) -> None:
    withdrawn = load_headers((a.renewal.pk for a in applications if a.renewal and a.withdraws_renewal), lock=True)
    withdrawn = {key: renewal for key, renewal in withdrawn.items() if renewal.status == Contract.Status.DRAFT}
    Contract.objects.filter(id__in=withdrawn).delete()
    rows = []
    for a in applications:
        revived = a.contract.status == Contract.Status.EXPIRED and a.end != a.contract.end and (a.end or day) >= day
        if revived:
            a.contract.status = Contract.Status.ACTIVE.value
        if revived or a.ends_early:
            rows.append((a.contract.id, a.contract.status, a.contract.do_not_renew or a.ends_early))
    update_rows(Contract, "status do_not_renew", rows)
    events = [(a.contract.id, f"{a.request} applied") for a in applications]
    events += [
        (contract.renews_id, f"Draft renewal {contract.reference} withdrawn")
        for contract in withdrawn.values()
        if contract.renews_id
    ]
    record(actor, events)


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
            drafts.append(DraftDocument(*parties, contract.currency, day, day, Document.Origin.CHANGE, credits, reason))
    add_up(drafts, records.histories)
    save_drafts(drafts, TaxTable(), actor)
    return drafts
