"""Applying change requests that Proposals has passed."""

import json
from collections.abc import Sequence
from datetime import date

from billing.calc.changes import Outcome
from billing.calc.entries import Kind
from billing.calc.errors import RuleError
from billing.calc.lines import Line, span
from billing.ledger.books import Book, load_contracts
from billing.ledger.discarding import discard
from billing.ledger.drafts import Draft, add_up, save_drafts
from billing.ledger.due import reopen
from billing.ledger.events import Actor, record
from billing.ledger.figures import revalue
from billing.ledger.history import Records, kept_policies, load_histories
from billing.ledger.lines import insert_lines, insert_versions, update_ends_and_tax_codes
from billing.ledger.proposals import effect_of
from billing.ledger.rates import TaxTable
from billing.ledger.sql import execute, update_rows
from billing.ledger.totals import recompute_totals
from billing.models import ChangeRequest, Contract, Document


class Application:
    def __init__(self, request: ChangeRequest, book: Book, outcome: Outcome, renewal: Contract | None) -> None:
        self.request, self.book, self.outcome, self.renewal = request, book, outcome, renewal
        self.before = {line.number: line for line in book.lines}
        self.end = span(outcome.lines)[1]
        self.ends_early = (self.end or date.max) < (book.end or date.max)
        self.withdraws_renewal = bool(self.ends_early and renewal and renewal.status == Contract.Status.DRAFT)
        ends = {line.id: line.end for line in book.lines}
        self.moved = [line for line in outcome.lines if line.id not in ends or line.end != ends[line.id]]
        # Each line that differs, with the start of the first period that may.
        self.touched = [(line, self._since(line)) for line in outcome.lines if line.number in outcome.first_day]

    def _since(self, line: Line) -> date:
        longer = max(line, self.before.get(line.number, line), key=lambda line: line.timeline.end)
        period = longer.timeline.nearest(self.outcome.first_day[line.number])
        return period.start if period else line.start


def apply_all(
    applications: Sequence[Application], books: dict[int, Book], *, day: date, actor: Actor
) -> tuple[list[Draft], list[int]]:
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
    discarded = discard(outdated, books, actor)
    touched = [(a.book, line, since) for a in applications for line, since in a.touched]
    reopen(touched)
    revalue(touched, day, moved={line.id for a in applications for line in a.moved})
    # A line is never billed to beyond its end, even where moving the end moves no money.
    recompute_totals(a.book.id for a in applications if a.moved)
    return _credit_old_terms(applications, day, actor), discarded


def _close_requests(applications: Sequence[Application]) -> None:
    kept = kept_policies(line for a in applications for line in (*a.book.lines, *a.outcome.lines))
    effects = {a.request.pk: effect_of(a.book, a.outcome, kept) for a in applications}
    execute(
        "UPDATE billing_changerequest SET status = 'applied', effect = value FROM jsonb_each(%s) WHERE id = key::int8",
        json.dumps(effects),
    )


def _save_lines(applications: Sequence[Application]) -> None:
    added, versions, edited = [], [], []
    for a in applications:
        for line, _ in a.touched:
            if not (old := a.before.get(line.number)):
                added.append((a.book.id, line))
                continue
            versions += [(a.request.pk, line, version) for version in line.versions if version not in old.versions]
            if (line.end, line.tax_codes) != (old.end, old.tax_codes):
                edited.append(line)
        a.book.lines = a.outcome.lines
    insert_lines(added)
    insert_versions(versions)
    update_ends_and_tax_codes(edited)


def _save_contracts(applications: Sequence[Application], day: date, actor: Actor) -> None:
    withdrawn = load_contracts((a.renewal.pk for a in applications if a.renewal and a.withdraws_renewal), lock=True)
    withdrawn = {key: renewal for key, renewal in withdrawn.items() if renewal.status == Contract.Status.DRAFT}
    Contract.objects.filter(id__in=withdrawn).delete()
    rows = []
    for a in applications:
        revived = a.book.status == Contract.Status.EXPIRED and a.end != a.book.end and (a.end or day) >= day
        if revived:
            a.book.status = Contract.Status.ACTIVE.value
        if revived or a.ends_early:
            rows.append((a.book.id, a.book.status, a.book.do_not_renew or a.ends_early))
    update_rows(Contract, "status do_not_renew", rows)
    events = [(a.book.id, f"{a.request} applied") for a in applications]
    events += [
        (book.renews_id, f"Draft renewal {book.reference} withdrawn") for book in withdrawn.values() if book.renews_id
    ]
    record(actor, events)


def _credit_old_terms(applications: Sequence[Application], day: date, actor: Actor) -> list[Draft]:
    records = Records([(line, since, date.max) for a in applications for line, since in a.touched])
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
            book, reason = a.book, a.request.reason or "Change of contract"
            parties = (book.company_id, book.account_id, book.id)
            drafts.append(Draft(*parties, book.currency, day, day, Document.Origin.CHANGE, credits, reason))
    add_up(drafts, records.histories)
    save_drafts(drafts, TaxTable(), actor)
    return drafts
