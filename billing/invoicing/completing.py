"""Completing drafts: checking, numbering and freezing them."""

from collections.abc import Sequence
from datetime import date

from django.db import transaction

from background.actors import Actor
from billing.calc.errors import RuleError
from billing.catalogue.tax_table import TaxTable
from billing.contracts.figures import revalue
from billing.contracts.loading import load_contracts
from billing.contracts.reopening import reopen
from billing.db.contracts import LoadedContract
from billing.db.documents import Header, taxes_from_json
from billing.db.sql import as_array, execute, fetch, fetch_set
from billing.history.trail import record_many
from billing.invoicing.documents import contracts_of, lock_documents
from billing.invoicing.numbering import number_and_freeze
from billing.results import OperationResult


@transaction.atomic
def complete(document_ids: Sequence[int], *, day: date, actor: Actor) -> OperationResult[Header]:
    result: OperationResult[Header] = OperationResult()
    # Only a conversion can make periods due again, so only its contracts need locking.
    sql = "SELECT id FROM billing_document WHERE id = ANY (%s::bigint[]) AND origin = 'conversion'"
    conversions = fetch_set(sql, as_array(document_ids))
    contracts = load_contracts(contracts_of(conversions), lock=True) if conversions else {}
    drafts = result.eligible(document_ids, lock_documents(document_ids), "draft", otherwise="It is already {status}.")
    table = TaxTable()
    faults = _stale_tax(drafts, table) | _wrong_sums(drafts)
    result.refused += [(document_id, RuleError(fault)) for document_id, fault in faults.items()]
    result.done = [draft for draft in drafts if draft.id not in faults]
    if any(table.exemption_reasons.values()):
        _freeze_exemption_reasons(result.done)
    record_many(actor, "document", "completed", [draft.id for draft in result.done])
    number_and_freeze(result.done, actor)
    if conversions:
        _reopen_rebilled(conversions.intersection(draft.id for draft in result.done), contracts, day)
    return result


def _wrong_sums(drafts: list[Header]) -> dict[int, str]:
    sql = """
        SELECT id FROM billing_document d WHERE id = ANY (%s::bigint[]) AND (
            net IS DISTINCT FROM (SELECT sum(net) FROM billing_documentline WHERE document_id = d.id)
            OR tax <> (SELECT COALESCE(sum(tax), 0) FROM billing_documenttax WHERE document_id = d.id))
    """
    fault = "Its lines do not add up to its totals. Discard it and bill again."
    return {document_id: fault for (document_id,) in fetch(sql, as_array(draft.id for draft in drafts))}


def _stale_tax(drafts: list[Header], table: TaxTable) -> dict[int, str]:
    """Drafts that charge a rate which is no longer the one in force on its tax date. Credits keep their old rates."""
    sql = """
        SELECT taxes::text, COALESCE(tax_date, (SELECT date FROM billing_document WHERE id = document_id)),
               string_agg(document_id::text, ' ')
        FROM billing_documentline WHERE document_id = ANY (%s::bigint[]) AND reverses_id IS NULL GROUP BY taxes, 2
    """
    return {
        int(key): f"The rate of {tax.code} has changed since this was drafted. Run Tax Breakdown Creation on it."
        for taxes, day, ids in fetch(sql, as_array(draft.id for draft in drafts))
        for tax in taxes_from_json(taxes)
        if tax != table.in_force(tax.code, day)
        for key in ids.split()
    }


def _freeze_exemption_reasons(drafts: list[Header]) -> None:
    execute(
        """UPDATE billing_documenttax t SET exemption_reason = c.exemption_reason FROM billing_taxcode c
           WHERE document_id = ANY (%s::bigint[]) AND c.code = t.code AND t.exemption_reason <> c.exemption_reason""",
        as_array(draft.id for draft in drafts),
    )


def _reopen_rebilled(note_ids: set[int], contracts: dict[int, LoadedContract], day: date) -> None:
    sql = """
        SELECT line_id, min(period) FROM billing_documentline
        WHERE document_id = ANY (%s::bigint[]) AND kind = 'rebill' GROUP BY line_id
    """
    lines = {line.id: (contract, line) for contract in contracts.values() for line in contract.lines}
    touched = [(*lines[line_id], period) for line_id, period in fetch(sql, as_array(note_ids))]
    reopen(touched)
    # A period that is given back no longer keeps the proration policy it was billed under.
    revalue(touched, day)
