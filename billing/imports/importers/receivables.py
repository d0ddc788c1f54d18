"""Payments, and unpaid invoices from another system: one row each."""

from typing import Any

from billing.db.receivables import Item, Money
from billing.db.sql import by_reference
from billing.history.permissions import permission
from billing.imports.faults import BadCell
from billing.imports.importers.base import Importer, Named, Record, values_in
from billing.imports.reading import words
from billing.imports.reading.columns import Column, Date, Price, Reference
from billing.models import Account, Company, OpenItem, Payment
from billing.receivables.elsewhere import bring_in
from billing.receivables.payments import only_company, record_payments


def _ids(model: type[Account | Company], references: set[str], advice: str = "") -> Named[int]:
    column = str(model._meta.model_name)
    found = by_reference(model, references, "id")
    return Named(column, {reference: key for reference, (key,) in found.items()}, advice)


class RowsOfAccounts(Importer):
    row_by_row = takes_company = True

    @classmethod
    def permissions(cls) -> list[str]:
        return [permission("add", cls.tables[0])]

    def take(self, records: list[Record]) -> None:
        accounts = _ids(Account, values_in(records, "account"), "Import it first.")
        companies = _ids(Company, {*values_in(records, "company"), self.defaults["company"]})
        self.only_company, given, rows = only_company(), [], []
        for (row,) in records:
            cells = self.defaults | row.cells
            try:
                company_id = companies[name] if (name := cells["company"] or self.defaults["company"]) else None
                given.append(self.read(cells, company_id, accounts[cells["account"]] if cells["account"] else None))
                rows.append({None: row})
            except BadCell as error:
                self.refuse(row, error)
        self.report(self.operation(given, self.actor), rows)

    def read(self, cells: dict[str, Any], company_id: int | None, account_id: Any) -> Any:
        raise NotImplementedError

    operation: Any


class Payments(RowsOfAccounts):
    name, noun, key = "payments", "Payments", "payment_id"
    tables = [Payment]
    operation = staticmethod(record_payments)
    columns = [
        Reference("payment_id", Payment.reference, required=True),
        Date("date", Payment.date, required=True),
        Price("amount", Payment.amount, required=True),
        Column("currency", Payment.currency, words.code, required=True),
        Reference("company", Company.reference),
        Reference("account", Account.reference),
        Column("invoice", Payment.invoice),
        Column("text", Payment.text, str),
        Column("payer", Payment.payer),
        Column("payer_iban", Payment.payer_iban),
    ]

    def read(self, cells: dict[str, Any], company_id: int | None, account_id: int | None) -> Money:
        facts = (cells[name] for name in ("payment_id", "date", "amount", "currency"))
        clues = {name: cells[name] for name in ("invoice", "text", "payer", "payer_iban")}
        return Money(*facts, company_id=company_id, named_account_id=account_id, **clues)  # type: ignore[misc]


class OpenItems(RowsOfAccounts):
    name, noun, key = "open_items", "Open items", "account"
    tables, locks = [OpenItem], Account
    operation = staticmethod(bring_in)
    columns = [
        Reference("number", OpenItem.number, required=True),
        Reference("account", Account.reference, required=True),
        Reference("company", Company.reference),
        Column("currency", OpenItem.currency, words.code, required=True),
        Date("date", OpenItem.date, required=True),
        Date("due_date", OpenItem.due_date),
        Price("total", OpenItem.total),
        Price("open", OpenItem.open),
    ]

    def read(self, cells: dict[str, Any], company_id: int | None, account_id: int) -> Item:
        day, total, rest = cells["date"], cells["total"], cells["open"]
        if total is None and rest is None:
            raise BadCell("Give the total, what is open, or both.", "open")
        if not (company_id := company_id or self.only_company):
            raise BadCell("Name the company: there is not just one.", "company")
        amounts = (rest if total is None else total, total if rest is None else rest)
        return Item(
            company_id, account_id, cells["currency"], "", cells["number"], day, cells["due_date"] or day, day, *amounts
        )
