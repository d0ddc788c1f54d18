"""What the rows of a contracts file refer to."""

import unicodedata
from decimal import Decimal
from typing import Any

from background.actors import Actor
from billing.calc.errors import RuleError
from billing.catalogue.records import save_records
from billing.catalogue.tax_codes import code_for_rate
from billing.db.sql import by_reference
from billing.history.permissions import permission
from billing.imports.faults import BadCell, BadFile, quoted
from billing.imports.importers.base import Named, Record, named_structures, values_in
from billing.imports.summary import Summary
from billing.models import Account, Company, Product


class Catalogue:
    """Accounts, products and codes for tax rates are made where they are missing, if the actor may make them."""

    def __init__(self, summary: Summary, actor: Actor) -> None:
        self._summary, self._actor = summary, actor
        self._companies = dict(Company.objects.values_list("reference", "id"))
        if not self._companies:
            raise BadFile.because(
                "There is no company yet to sell under. Add yours, or import a file of companies, first."
            )
        self._codes_of_rates: dict[Decimal, tuple[str]] = {}

    def load(self, records: list[Record]) -> None:
        self.accounts = self._found_or_made(Account, "account", records)
        self.products = self._found_or_made(Product, "product", records)
        self.structures = named_structures(records)

    def load_for_changes(self, records: list[Record]) -> None:
        """A slip in an account's name must not send the invoices to nobody, so no account is made."""
        self.accounts = Named("account", by_reference(Account, values_in(records, "account"), "id"), "Import it first.")
        self.products = self._found_or_made(Product, "product", records)
        self.structures = named_structures(records)

    def _found_or_made(
        self, model: type[Account | Product], column: str, records: list[Record]
    ) -> Named[tuple[Any, ...]]:
        """The id and name of each."""
        references = values_in(records, column)
        found = by_reference(model, references, "id", "name")
        missing = sorted(references - found.keys())
        if not missing or not self._actor.may(permission("add", model)):
            return Named(column, found, "You may not add one.")
        if model is Product:
            missing = _without_slips(missing)
        made = save_records(model, [{"reference": name, "name": name} for name in missing], self._actor)
        found |= {missing[saved.position]: (saved.id, missing[saved.position]) for saved in made.required()}
        self._summary.remark(f"Unknown {model._meta.verbose_name_plural} created", missing)
        return Named(column, found, "Another is spelt almost the same. Use that one, or import this one first.")

    def company_id(self, reference: str | None) -> int:
        if reference in self._companies:
            return self._companies[reference]
        if not reference and len(self._companies) == 1:
            return next(iter(self._companies.values()))
        problem = f"There is no company {quoted(reference)}." if reference else "There are several companies."
        raise BadCell(f"{problem} Name one of {', '.join(sorted(self._companies)[:20])}.", "company")

    def tax_codes(self, codes: tuple[str, ...], rate: Decimal | None) -> tuple[str, ...]:
        if rate is None:
            return codes
        if codes:
            raise BadCell("Give a tax_code or a tax_rate, not both.", "tax_rate")
        if rate not in self._codes_of_rates:
            try:
                code, made = code_for_rate(rate, self._actor)
            except RuleError as error:
                raise BadCell(str(error), "tax_rate") from None
            self._summary.remark("Tax codes created", [code] if made else [])
            self._codes_of_rates[rate] = (code,)
        return self._codes_of_rates[rate]


def _without_slips(new_products: list[str]) -> list[str]:
    """“support” or “Support.” beside “Support” would be a second product, with no tax code or ledger account."""

    def plainly(reference: str) -> str:
        return unicodedata.normalize("NFKC", reference).casefold().rstrip(".")

    known = {plainly(each): each for each in Product.objects.values_list("reference", flat=True)}
    return [each for each in new_products if known.setdefault(plainly(each), each) == each]
