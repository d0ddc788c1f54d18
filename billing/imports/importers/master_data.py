"""Companies, accounts and products: one row a record."""

from collections.abc import Mapping
from typing import Any

from billing.catalogue.records import save_records
from billing.imports.faults import quoted
from billing.imports.importers.base import Importer, Record
from billing.imports.reading import words
from billing.imports.reading.columns import Choice, Column, Date, Reference
from billing.models import Account, Company, Product


class MasterData(Importer):
    """Columns are named as the model's fields. One that a row lacks stays as it is."""

    def take(self, records: list[Record]) -> None:
        wanted = []
        for first, *repeats in records:
            for row in repeats:
                if name := first_difference(row.cells, first.cells):
                    message = f"Row {first.number} has {quoted(row.cells[self.key])} too, but differs."
                    self.faults.add(row.number, name, message)
            wanted.append({"reference" if name == self.key else name: value for name, value in first.cells.items()})
        model: Any = self.tables[0]
        self.report(save_records(model, wanted, self.actor), [{None: record[0]} for record in records])


def first_difference(one: Mapping[str, Any], other: Mapping[str, Any]) -> str:
    return next((name for name in {**one, **other} if one.get(name) != other.get(name)), "")


def _default_tax(model: type[Account | Company | Product]) -> Column:
    return Column("tax_code", model.tax_code, lambda text: "+".join(words.tax_codes(text)))


def _party_columns(key: str, model: type[Account | Company]) -> list[Column]:
    return [
        Reference(key, model.reference, required=True),
        Column("name", model.name, required=True),
        Column("email", model.email, lambda text: text.replace("\n", ", ")),
        Column("address", model.address, str),
        Column("postcode", model.postcode),
        Column("city", model.city),
        Column("country", model.country, words.country),
        Column("tax_id", model.tax_id, words.reference),
    ]


def _further_columns(model: type[Account | Company]) -> list[Column]:
    """They come last, so that the columns which exports have always had keep their places."""
    return [Column("region", model.region), Column("peppol_id", model.peppol_id), _default_tax(model)]


class Companies(MasterData):
    name, noun, key = "companies", "Companies", "company"
    tables = [Company]
    columns = [
        *_party_columns("company", Company),
        Column("iban", Company.iban),
        Column("bic", Company.bic),
        Column("registration", Company.registration),
        Column("footer", Company.footer, str),
        Column("phone", Company.phone, words.reference),
        Column("contact", Company.contact),
        Column("currency", Company.currency, words.code),
        *_further_columns(Company),
        Column("creditor_id", Company.creditor_id),
    ]
    kept_if_empty = [column.name for column in columns]


class Accounts(MasterData):
    name, noun, key = "accounts", "Accounts", "account"
    tables, locks = [Account], Account
    columns = [
        *_party_columns("account", Account),
        Column("payment_terms", Account.payment_terms, words.payment_terms),
        Column("consolidate", Account.consolidate, words.yes_or_no),
        Column("language", Account.language, words.language),
        Choice("send_as", Account.send_as),
        Column("buyer_reference", Account.buyer_reference, words.reference),
        *_further_columns(Account),
        Column("iban", Account.iban),
        Reference("mandate", Account.mandate),
        Date("mandate_date", Account.mandate_date),
        Choice("mandate_scheme", Account.mandate_scheme),
    ]
    # A mandate that the file no longer has was revoked, and must not be debited.
    kept_if_empty = [column.name for column in columns if not column.name.startswith("mandate")]


class Products(MasterData):
    name, noun, key = "products", "Products", "product"
    tables = [Product]
    columns = [
        Reference("product", Product.reference, required=True),
        Column("name", Product.name, required=True),
        Column("revenue_account", Product.revenue_account),
        _default_tax(Product),
    ]
    kept_if_empty = [column.name for column in columns]
