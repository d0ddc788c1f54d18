from collections.abc import Collection, Sequence
from typing import Any

from django.db import transaction

from background.actors import Actor
from billing.calc.entries import Kind
from billing.calc.errors import RuleError
from billing.contracts.loading import load_contracts
from billing.contracts.reopening import reopen_periods
from billing.db.contracts import LoadedContract
from billing.db.documents import Header
from billing.db.sql import as_array, execute, fetch
from billing.history.trail import record_many
from billing.invoicing.crediting import conversions, convert
from billing.invoicing.documents import contracts_of, lock_documents, lock_with_contracts
from billing.invoicing.sales import call_off
from billing.models import Document, DocumentLine
from billing.results import OperationResult


@transaction.atomic
def discard_drafts(document_ids: Sequence[int], actor: Actor) -> OperationResult[Header]:
    result: OperationResult[Header] = OperationResult()
    headers, contracts = lock_with_contracts(document_ids)
    refusal = "Only a draft can be discarded, and this is {status}."
    result.done = result.eligible(document_ids, headers, "draft", otherwise=refusal)
    counting = _conversions_that_count_on(result.done)
    for draft in result.done:
        if (conversion := counting.get(draft.id)) and conversion.status == Document.Status.COMPLETE:
            reason = f"{conversion} credits the rest of the invoice, and would fall short without this. Complete it."
            result.refuse(draft.id, RuleError(reason))
    refused = dict(result.refused)
    result.done = [draft for draft in result.done if draft.id not in refused]
    _discard_and_convert_again(result, counting, contracts, actor)
    call_off(contracts[draft.contract_id or 0] for draft in result.done if draft.origin == Document.Origin.SALE)
    return result


def _conversions_that_count_on(drafts: Sequence[Header]) -> dict[int, Document]:
    """For draft part credits, the later credit note for all that they left of their invoice, unless that goes too."""
    parts = [draft for draft in drafts if draft.origin == Document.Origin.MANUAL]
    notes = conversions().filter(credits__in=[part.credits_id for part in parts]).exclude(id__in=[d.id for d in drafts])
    by_invoice = {note.credits_id: note for note in notes.select_for_update(no_key=True).order_by("id")}
    return {part.id: note for part in parts if (note := by_invoice.get(part.credits_id)) and note.pk > part.id}


def _discard_and_convert_again(
    result: OperationResult[Header], counting: dict[int, Document], contracts: dict[int, LoadedContract], actor: Actor
) -> None:
    short = {counting[draft.id]: draft.id for draft in result.done if draft.id in counting}
    charges_credited = DocumentLine.objects.filter(document__in=short, kind=Kind.REBILL, reverses__kind=Kind.CHARGE)
    rebilled = set(charges_credited.values_list("document", flat=True))
    discard([*(draft.id for draft in result.done), *(note.pk for note in short)], contracts, actor)
    for note, part_id in short.items():
        wishes: dict[str, Any] = {"day": note.date, "reason": note.reason, "rebill": note.pk in rebilled}
        (whole,) = convert([note.credits_id or 0], actor=actor, **wishes).required()
        result.warn(part_id, f"{note} counted on it, and is replaced by draft {whole.id}, for all that is left now.")


def discard(document_ids: Collection[int], contracts: dict[int, LoadedContract], actor: Actor) -> list[int]:
    """Keep the headers of those that are still drafts, and make their periods due again. Returns their ids.

    `contracts` are those that the caller has locked, which are kept up to date.
    """
    if not document_ids:
        return []
    # Only if a consolidated draft appeared while the caller waited for its locks is any contract missing.
    contracts = contracts | load_contracts(contracts_of(document_ids) - contracts.keys(), lock=True)
    drafts = [header.id for header in lock_documents(document_ids).values() if header.status == "draft"]
    ids = as_array(drafts)
    execute("DELETE FROM billing_linetax WHERE document_id = ANY (%s::bigint[])", ids)
    execute("DELETE FROM billing_documenttax WHERE document_id = ANY (%s::bigint[])", ids)
    freed = fetch(
        "DELETE FROM billing_documentline WHERE document_id = ANY (%s::bigint[]) RETURNING line_id, period", ids
    )
    execute(
        """UPDATE billing_document SET status = 'discarded', closed_at = now(), closed_by = %s, closed_run = %s
           WHERE id = ANY (%s::bigint[])""",
        str(actor),
        actor.run_id,
        ids,
    )
    record_many(actor, "document", "discarded", drafts)
    reopen_periods(contracts.values(), freed)
    return drafts
