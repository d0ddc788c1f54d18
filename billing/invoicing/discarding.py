from collections.abc import Collection, Sequence

from django.db import transaction

from background.actors import Actor
from billing.contracts.loading import load_contracts
from billing.contracts.reopening import reopen_periods
from billing.db.contracts import LoadedContract
from billing.db.documents import Header
from billing.db.sql import as_array, execute, fetch
from billing.history.trail import record_many
from billing.invoicing.documents import contracts_of, lock_documents, lock_with_contracts
from billing.results import OperationResult


@transaction.atomic
def discard_drafts(document_ids: Sequence[int], actor: Actor) -> OperationResult[Header]:
    result: OperationResult[Header] = OperationResult()
    headers, contracts = lock_with_contracts(document_ids)
    refusal = "Only a draft can be discarded, and this is {status}."
    result.done = result.eligible(document_ids, headers, "draft", otherwise=refusal)
    discard([draft.id for draft in result.done], contracts, actor)
    return result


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
