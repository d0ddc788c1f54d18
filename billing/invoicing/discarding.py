from collections.abc import Collection

from background.actors import Actor
from billing.contracts.loading import LoadedContract, load_contracts
from billing.contracts.reopening import reopen_periods
from billing.db.sql import as_array, execute, fetch
from billing.invoicing.documents import contracts_of, lock_documents


def discard(document_ids: Collection[int], contracts: dict[int, LoadedContract], actor: Actor) -> list[int]:
    """Keep the headers of those that are still drafts, and make their periods due again. Returns their ids.

    `books` are the contracts that the caller has locked, which are kept up to date.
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
        actor.name,
        actor.run_id,
        ids,
    )
    reopen_periods(contracts.values(), freed)
    return drafts
