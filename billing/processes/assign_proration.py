from datetime import date

from django import forms
from django.db.models import QuerySet

from background.context import Context
from background.process import register
from billing.calc.entries import History, kept_policy
from billing.calc.lines import Line
from billing.calc.worth import fixed_parts
from billing.ledger.discarding import discard
from billing.ledger.documents import DRAFTS_OF_CONTRACTS, lock_documents, lock_with_drafts
from billing.ledger.events import record
from billing.ledger.figures import revalue
from billing.ledger.history import histories_around, load_entries
from billing.ledger.sql import fetch_set, id_array, update_rows
from billing.models import Contract, ContractLine, DocumentLine
from billing.models.fields import POLICIES
from billing.processes.base import ContractProcess, actor_of, eligible


@register
class AssignProration(ContractProcess):
    name = "assign_proration"
    label = "Assign Proration"
    description = "Sets the proration policy of contracts' lines. Periods on complete documents keep theirs."
    needs_selection = True
    scope_size = 500

    class Parameters(forms.Form):
        policy = forms.ChoiceField(choices=POLICIES)

    def start(self, ctx: Context) -> QuerySet[Contract]:
        return Contract.objects.all()

    def handle(self, ctx: Context, keys: list[int]) -> None:
        policy, books, touched = ctx.params["policy"], lock_with_drafts(keys), []
        for book in eligible(ctx, keys, books, *Contract.Status.values, otherwise=""):
            lines = [line for line in book.lines if line.proration != policy]
            touched += [(book, line) for line in lines]
            if not lines:
                ctx.skip(book.id, "All its lines already have this policy.")
        for _, line in touched:
            line.proration = policy
        update_rows(ContractLine, "proration", [(line.id, policy) for _, line in touched])
        outdated = _restamp_drafts({book.id for book, _ in touched}, {line.id: line for _, line in touched})
        ctx.add("drafts discarded", len(discard(outdated, books, actor_of(ctx))))
        revalue([(book, line, _first_partial_period(line)) for book, line in touched], ctx.date)
        event = f"Proration set to “{dict(POLICIES)[policy]}”"
        record(actor_of(ctx), [(key, event) for key in sorted({book.id for book, _ in touched})])


def _first_partial_period(line: Line) -> date:
    """Only a partial period's worth depends on the policy."""
    ends = (line.timeline.nearest(day) for day in (line.start, line.end or line.start))
    return next((period.start for period in ends if period and period.days < period.full_days), date.max)


def _restamp_drafts(contract_ids: set[int], lines: dict[int, Line]) -> set[int]:
    """Move periods that only drafts hold to their lines' new policy. Returns the drafts whose amounts that outdates."""
    headers = lock_documents(fetch_set(DRAFTS_OF_CONTRACTS, id_array(contract_ids)))
    drafts = load_entries(header.id for header in headers.values() if header.status == "draft")
    charges = [
        entry for entries in drafts.values() for entry in entries if entry.line_id in lines and not entry.reverses_id
    ]
    histories, outdated, restamped = histories_around(charges), set(), []
    for charge in charges:
        line = lines[charge.line_id]
        if _is_on_a_complete_document(histories[line.id][charge.period]):
            continue
        restamped.append((charge.id, line.proration))
        period = line.timeline.nearest(charge.period)
        if period and not line.metered and charge.document_id:
            old, new = (
                [part.amount for part in fixed_parts(line, period, p)] for p in (charge.proration, line.proration)
            )
            if old != new:
                outdated.add(charge.document_id)
    update_rows(DocumentLine, "proration", restamped)
    return outdated


def _is_on_a_complete_document(history: History) -> bool:
    return kept_policy([entry for entry in history if entry.complete]) is not None
