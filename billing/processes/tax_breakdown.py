from django.db.models import Exists, OuterRef, Q, QuerySet

from background.context import Context
from background.process import Mode, register
from billing.calc.entries import Entry
from billing.calc.errors import RuleError
from billing.calc.money import currency_places, round_money
from billing.calc.tax import line_shares
from billing.catalogue.tax_table import TaxTable
from billing.contracts.billed import histories_around, load_entries, taxes_as_json
from billing.contracts.loading import lock_contracts
from billing.db.sql import as_array, execute, fetch_dict, fetch_set, update_rows
from billing.invoicing.breakdown import store_shares
from billing.invoicing.documents import Header, contracts_of, lock_documents
from billing.invoicing.drafts import DraftDocument, add_up, save_taxes
from billing.models import Document, DocumentLine, DocumentTax, LineTax
from billing.processes.base import DocumentProcess, eligible


@register
class TaxBreakdownCreation(DocumentProcess):
    name = "tax_breakdown_creation"
    label = "Tax Breakdown Creation"
    description = "Brings drafts' tax up to date, and stores each line's share of its document's tax."
    modes = (Mode.QUEUEABLE,)

    def start(self, ctx: Context) -> QuerySet[Document]:
        taxed, shared = (Exists(model.objects.filter(document=OuterRef("pk"))) for model in (DocumentTax, LineTax))
        return Document.objects.filter(Q(status=Document.Status.DRAFT) | (taxed & ~shared))

    def handle(self, ctx: Context, keys: list[int]) -> None:
        lock_contracts(contracts_of(keys))
        headers = eligible(ctx, keys, lock_documents(keys), "draft", "complete", otherwise="It was discarded.")
        entries, table = load_entries(header.id for header in headers), TaxTable()
        sql = "SELECT id, tax_codes FROM billing_contractline WHERE id = ANY (%s::bigint[])"
        codes = fetch_dict(sql, as_array({entry.line_id for listed in entries.values() for entry in listed}))
        sql = "SELECT DISTINCT document_id FROM billing_linetax WHERE document_id = ANY (%s::bigint[])"
        shared = fetch_set(sql, as_array(keys))
        stale, unshared = [], []
        for header in headers:
            try:
                retaxed = header.status == "draft" and _set_rates(entries[header.id], codes, table, header)
            except RuleError as error:
                ctx.reject(header.id, str(error))
                continue
            if retaxed:
                stale.append(header)
            if header.id in shared and not retaxed:
                ctx.skip(header.id, "Its tax and its breakdown are up to date.")
            else:
                unshared.append(header)
        stored = _save_new_tax(ctx, stale, entries, table) if stale else set()
        store_shares(
            pair
            for header in unshared
            if header.id not in stored
            for pair in zip(
                entries[header.id], line_shares(entries[header.id], currency_places(header.currency)), strict=True
            )
        )


def _set_rates(entries: list[Entry], codes: dict[int, list[str]], table: TaxTable, header: Header) -> bool:
    """Give charges the rates in force. Returns whether any differed."""
    before = [entry.taxes for entry in entries]
    for entry in entries:
        if not entry.reverses_id:
            entry.taxes = table.taxes(tuple(codes[entry.line_id]), header.date)
    return before != [entry.taxes for entry in entries]


def _save_new_tax(ctx: Context, stale: list[Header], entries: dict[int, list[Entry]], table: TaxTable) -> set[int]:
    """Returns the drafts whose shares were stored along with their tax."""
    for model in (LineTax, DocumentTax):
        execute(
            f"DELETE FROM {model._meta.db_table} WHERE document_id = ANY (%s::bigint[])", as_array(h.id for h in stale)
        )
    drafts = [
        DraftDocument(
            h.company_id, h.account_id, h.contract_id, h.currency, h.date, h.due_date, h.origin, entries[h.id], id=h.id
        )
        for h in stale
    ]
    every_entry = [entry for draft in drafts for entry in draft.entries]
    add_up(drafts, histories_around(entry for entry in every_entry if entry.reverses_id))
    update_rows(DocumentLine, "taxes", [(entry.id, taxes_as_json(entry.taxes)) for entry in every_entry])
    update_rows(Document, "type tax total", [(d.id, d.type, d.tax, d.net + d.tax) for d in drafts])
    save_taxes(drafts, table)
    ctx.add("drafts with new tax", len(drafts))
    for header, draft in zip(stale, drafts, strict=True):
        ctx.add("change in tax", round_money(draft.tax - header.tax, currency_places(draft.currency)), draft.currency)
    return {draft.id for draft in drafts if draft.shares}
