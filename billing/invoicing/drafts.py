"""Drafting documents: adding up their entries and tax, and saving them."""

import datetime
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from background.actors import Actor
from billing.calc.entries import Entry
from billing.calc.money import ZERO, currency_places
from billing.calc.tax import Shares, TaxTotal, tax_totals, totals_of_shares
from billing.catalogue.tax_table import TaxTable
from billing.contracts.billed import Histories, taxes_as_json
from billing.db.sql import copy_rows, new_ids
from billing.invoicing.breakdown import capped_shares, originals_of, store_shares, tax_left
from billing.models import Document, DocumentLine, DocumentTax


@dataclass(slots=True)
class DraftDocument:
    company_id: int
    account_id: int
    contract_id: int | None
    currency: str
    date: datetime.date
    due_date: datetime.date
    origin: str
    entries: list[Entry]
    reason: str = ""
    credits_id: int | None = None
    id: int = 0
    shares: list[Shares] | None = None  # one for each entry, where they must be stored
    taxes: list[TaxTotal] = field(default_factory=list)
    net: Decimal = ZERO
    tax: Decimal = ZERO

    @property
    def type(self) -> str:
        total = self.net + self.tax
        return "credit_note" if total < 0 or (not total and self.origin != "billing") else "invoice"


def add_up(drafts: Sequence[DraftDocument], histories: Histories) -> None:
    """Work out net and tax from the entries, whose rates are set. `histories` hold whatever they reverse."""
    reversing = [draft for draft in drafts if draft.shares is None and any(e.reverses_id for e in draft.entries)]
    left = tax_left(originals_of((entry for draft in reversing for entry in draft.entries), histories), histories)
    for draft in reversing:
        draft.shares = capped_shares(draft.entries, currency_places(draft.currency), left)
    for draft in drafts:
        if draft.shares is None:
            draft.taxes = tax_totals(draft.entries, currency_places(draft.currency))
        else:
            draft.taxes = totals_of_shares(draft.entries, draft.shares)
        draft.net = sum([entry.net for entry in draft.entries], ZERO)
        draft.tax = sum([total.tax for total in draft.taxes], ZERO)


def save_drafts(drafts: Sequence[DraftDocument], table: TaxTable, actor: Actor) -> None:
    """Insert drafts that have been added up. Their contracts must be locked."""
    if not drafts:
        return
    entries = [entry for draft in drafts for entry in draft.entries]
    for entry, entry_id in zip(entries, new_ids(DocumentLine, len(entries)), strict=True):
        entry.id = entry_id
    for draft, document_id in zip(drafts, new_ids(Document, len(drafts)), strict=True):
        draft.id = document_id
        for entry in draft.entries:
            entry.document_id = document_id
    run_id = actor.run_id and str(actor.run_id)
    # fmt: off
    copy_rows(
        Document,
        "id type origin company_id account_id contract_id currency date due_date "
        "net tax total reason credits_id created_by created_run",
        ((d.id, d.type, d.origin, d.company_id, d.account_id, d.contract_id, d.currency, d.date, d.due_date,
          d.net, d.tax, d.net + d.tax, d.reason, d.credits_id, actor.name, run_id) for d in drafts),
    )
    copy_rows(
        DocumentLine,
        "id document_id line_id period sequence version kind reverses_id period_start period_end days "
        "quantity unit_price net proration product description working taxes",
        ((e.id, e.document_id, e.line_id, e.period, e.sequence, e.version, e.kind, e.reverses_id, e.start, e.end,
          e.days, e.quantity, e.unit_price, e.net, e.proration, e.product, e.description, e.working,
          taxes_as_json(e.taxes)) for e in entries),
    )
    # fmt: on
    save_taxes(drafts, table)


def save_taxes(drafts: Sequence[DraftDocument], table: TaxTable) -> None:
    copy_rows(
        DocumentTax,
        "document_id code rate category taxable tax exemption_reason",
        (
            (draft.id, *applied, taxable, tax, table.exemption_reasons.get(applied.code, ""))
            for draft in drafts
            for applied, taxable, tax in draft.taxes
        ),
    )
    store_shares(pair for draft in drafts if draft.shares for pair in zip(draft.entries, draft.shares, strict=True))


def totals_by_currency(drafts: Iterable[DraftDocument]) -> dict[str, tuple[Decimal, Decimal]]:
    """Net and tax."""
    totals: dict[str, tuple[Decimal, Decimal]] = {}
    for draft in drafts:
        net, tax = totals.get(draft.currency, (ZERO, ZERO))
        totals[draft.currency] = (net + draft.net, tax + draft.tax)
    return totals
