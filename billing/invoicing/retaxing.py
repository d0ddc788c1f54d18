"""Bringing drafts' tax up to date, and storing each line's share of its document's tax."""

from collections.abc import Sequence
from dataclasses import asdict

from django.db import transaction

from background.actors import Actor
from billing.calc.entries import Entry
from billing.calc.errors import NothingToDo, RuleError
from billing.calc.money import currency_places
from billing.calc.tax import line_shares
from billing.catalogue.tax_table import TaxTable
from billing.contracts.billed import histories_around, load_entries
from billing.contracts.loading import lock_contracts
from billing.db.documents import DOCUMENTS, ENTRIES, Header
from billing.db.sql import as_array, execute, fetch_dict, fetch_set
from billing.history.trail import Fact, differences, record
from billing.invoicing.breakdown import store_shares
from billing.invoicing.documents import contracts_of, lock_documents
from billing.invoicing.drafts import DraftDocument, add_up, save_taxes
from billing.models import DocumentTax, LineTax
from billing.results import OperationResult


@transaction.atomic
def break_down_tax(document_ids: Sequence[int], actor: Actor) -> OperationResult[tuple[Header, DraftDocument]]:
    """Returns the drafts whose tax changed, before and after."""
    result: OperationResult[tuple[Header, DraftDocument]] = OperationResult()
    lock_contracts(contracts_of(document_ids))
    headers = result.eligible(
        document_ids, lock_documents(document_ids), "draft", "complete", otherwise="It was discarded."
    )
    entries, table = load_entries(header.id for header in headers), TaxTable()
    sql = "SELECT id, tax_codes FROM billing_contractline WHERE id = ANY (%s::bigint[])"
    codes = fetch_dict(sql, as_array({entry.line_id for listed in entries.values() for entry in listed}))
    sql = "SELECT DISTINCT document_id FROM billing_linetax WHERE document_id = ANY (%s::bigint[])"
    shared, unshared = fetch_set(sql, as_array(document_ids)), []
    for header in headers:
        try:
            if header.status == "draft" and _set_rates(entries[header.id], codes, table):
                result.done.append((header, DraftDocument(**asdict(header), entries=entries[header.id])))
            elif header.id in shared:
                raise NothingToDo("Its tax and its breakdown are up to date.")
        except RuleError as error:
            result.refuse(header.id, error)
        else:
            unshared.append(header)
    drafts = [draft for _, draft in result.done]
    save_new_totals(drafts, table)
    record(actor, (edited(*pair) for pair in result.done))
    stored = {draft.id for draft in drafts if draft.shares}
    store_shares(
        pair
        for header in unshared
        if header.id not in stored
        for pair in zip(
            entries[header.id], line_shares(entries[header.id], currency_places(header.currency)), strict=True
        )
    )
    return result


def _set_rates(entries: list[Entry], codes: dict[int, list[str]], table: TaxTable) -> bool:
    """Give charges the rates in force. Returns whether any differed."""
    before = [entry.taxes for entry in entries]
    for entry in entries:
        if not entry.reverses_id:
            entry.taxes = table.taxes(tuple(codes[entry.line_id]), entry.tax_date)
    return before != [entry.taxes for entry in entries]


def save_new_totals(drafts: list[DraftDocument], table: TaxTable) -> None:
    if not drafts:
        return
    for model in (LineTax, DocumentTax):
        sql = f"DELETE FROM {model._meta.db_table} WHERE document_id = ANY (%s::bigint[])"
        execute(sql, as_array(draft.id for draft in drafts))
    entries = [entry for draft in drafts for entry in draft.entries]
    add_up(drafts, histories_around(entry for entry in entries if entry.reverses_id))
    ENTRIES.update(entries, "taxes")
    DOCUMENTS.update(drafts, "type", "net", "tax", "total")
    save_taxes(drafts, table)


def edited(before: Header, after: Header) -> Fact:
    old, new = ({"net": each.net, "tax": each.tax, "total": each.total} for each in (before, after))
    return Fact("document", "edited", before.id, f"Draft {before.id}", *differences(old, new))
