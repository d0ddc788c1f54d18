"""Net total billed and billed-to, recomputed from complete documents."""

from collections.abc import Iterable

from billing.db.sql import as_array, execute
from billing.invoicing.documents import DRAFTS_OF_CONTRACTS

# A contract has few drafts and many complete documents, so it is the drafts that are looked up.
# The entries are then read from an index alone, which keeps the 25th month about as quick as the first.
_COMPLETE_ENTRIES = "FROM billing_documentline WHERE line_id = l.id AND document_id NOT IN (SELECT id FROM drafts)"
_RECOMPUTE = f"""
    WITH drafts AS MATERIALIZED ({DRAFTS_OF_CONTRACTS}), billed AS MATERIALIZED (
        SELECT l.id, l.contract_id, l.total_billed AS old_net, l.billed_to AS old_billed_to, net, entries,
               CASE WHEN day > l.end_date THEN l.end_date ELSE day END AS billed_to
        FROM billing_contractline l
        CROSS JOIN LATERAL (
            SELECT COALESCE(sum(net), 0) AS net, count(*) AS entries,
                   -- Days add up per period, which takes a second look only if a period has several entries.
                   CASE WHEN max(sequence) = 1 THEN max(period + days) FILTER (WHERE days > 0) - 1 ELSE (
                       SELECT period + sum(days)::int - 1 {_COMPLETE_ENTRIES}
                       GROUP BY period HAVING sum(days) > 0 ORDER BY period DESC LIMIT 1
                   ) END AS day
            {_COMPLETE_ENTRIES}
        ) total
        WHERE l.contract_id = ANY (%s::bigint[])
    ), lines AS (
        UPDATE billing_contractline l SET total_billed = billed.net, billed_to = billed.billed_to
        FROM billed WHERE l.id = billed.id AND (old_net, old_billed_to) IS DISTINCT FROM (net, billed.billed_to)
    )
    UPDATE billing_contract c SET total_billed = new.net, billed_to = new.billed_to, entries_totalled = new.entries
    FROM (SELECT contract_id, sum(net) AS net, max(billed_to) AS billed_to, sum(entries) AS entries
          FROM billed GROUP BY contract_id) new
    WHERE c.id = new.contract_id
      AND (c.total_billed, c.billed_to, c.entries_totalled) IS DISTINCT FROM (new.net, new.billed_to, new.entries)
"""


def recompute_totals(contract_ids: Iterable[int]) -> int:
    """For locked contracts and their lines. Returns how many contracts' totals moved."""
    ids = as_array(contract_ids)
    return execute(_RECOMPUTE, ids, ids)
