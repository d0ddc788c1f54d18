"""Companies, accounts and products: one row a record."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.db.models import Model

from billing.db.sql import copy_rows, update_rows
from billing.imports.faults import quoted
from billing.imports.importers.base import Importer, Record, by_reference, values_in
from billing.imports.reading import words
from billing.imports.reading.columns import Column, Reference
from billing.imports.summary import CREATED, UNCHANGED, UPDATED
from billing.models import Account, Company, Product


def insert_with_defaults(model: type[Model], columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """The other columns get their fields' defaults."""
    if not rows:
        return
    others = [field for field in model._meta.concrete_fields if field.column not in (*columns, "id")]
    defaults = [field.get_default() for field in others]
    names = " ".join([*columns, *(str(field.column) for field in others)])
    copy_rows(model, names, ((*row, *defaults) for row in rows))


class MasterData(Importer):
    """Columns are named as the model's fields. One that the file lacks stays as it is."""

    def take(self, records: list[Record]) -> None:
        model, names = self.tables[0], [name for name in self.given if name != self.key]
        known = by_reference(model, values_in(records, self.key), " ".join(["id", *names]))
        created, updated = [], []
        for first, *repeats in records:
            reference, values = first.cells[self.key], tuple(first.cells[name] for name in names)
            for row in repeats:
                if name := first_difference(row.cells, first.cells):
                    self.faults.add(row.number, name, f"Row {first.number} has {quoted(reference)} too, but differs.")
            if reference not in known:
                created.append((reference, *values))
            elif known[reference][1:] != values:
                updated.append((known[reference][0], *values))
        insert_with_defaults(model, ["reference", *names], created)
        update_rows(model, " ".join(names), updated)
        unchanged = len(records) - len(created) - len(updated)
        self.summary.counts.update({CREATED: len(created), UPDATED: len(updated), UNCHANGED: unchanged})


def first_difference(one: Mapping[str, Any], other: Mapping[str, Any]) -> str:
    return next((name for name, value in one.items() if value != other[name]), "")


def _party_columns(key: str, model: type[Account | Company]) -> list[Column]:
    return [
        Reference(key, model.reference, required=True),
        Column("name", model.name, required=True),
        Column("email", model.email),
        Column("address", model.address, str),
        Column("postcode", model.postcode),
        Column("city", model.city),
        Column("country", model.country, words.country),
        Column("tax_id", model.tax_id, words.reference),
    ]


class Companies(MasterData):
    name, noun, key = "companies", "Companies", "company"
    tables = [Company]
    columns = [
        *_party_columns("company", Company),
        Column("iban", Company.iban),
        Column("bic", Company.bic),
        Column("registration", Company.registration),
        Column("footer", Company.footer, str),
    ]


class Accounts(MasterData):
    name, noun, key = "accounts", "Accounts", "account"
    tables, locks = [Account], Account
    columns = [
        *_party_columns("account", Account),
        Column("payment_terms", Account.payment_terms, words.payment_terms),
        Column("consolidate", Account.consolidate, words.yes_or_no),
    ]


class Products(MasterData):
    name, noun, key = "products", "Products", "product"
    tables = [Product]
    columns = [
        Reference("product", Product.reference, required=True),
        Column("name", Product.name, required=True),
        Column("revenue_account", Product.revenue_account),
    ]
