"""Between a row of a contracts file and a line as the rules see it."""

from decimal import Decimal
from typing import Any

from billing.calc.lines import Line, Price, Version, check_line
from billing.calc.money import currency_places, plain
from billing.calc.terms import EARLIEST_DATE
from billing.db.sql import new_ids
from billing.imports.faults import BadCell, BadFile, quoted
from billing.imports.importers.base import Record, Structures, by_reference, values_in
from billing.imports.importers.master_data import insert_with_defaults
from billing.imports.importers.tax_codes import usual_category
from billing.imports.summary import Summary
from billing.models import Account, Company, Product, TaxCode, TaxRate


class Catalogue:
    """What rows refer to. Accounts, products and codes for tax rates are created where they are missing."""

    def __init__(self, summary: Summary) -> None:
        self._summary = summary
        self._companies = dict(Company.objects.values_list("reference", "id"))
        if not self._companies:
            raise BadFile.because(
                "There is no company yet to sell under. Add yours in the admin under Companies, or run "
                "`import_data companies FILE` on a file with the columns company and name."
            )
        self.tax_codes = set(TaxCode.objects.values_list("code", flat=True))
        self._codes_of_rates: dict[Decimal, tuple[str]] = {}

    def load(self, records: list[Record]) -> None:
        self.accounts = self._found_or_created(Account, values_in(records, "account"))
        self.products = self._found_or_created(Product, values_in(records, "product"))
        self.structures = Structures(records)

    def _found_or_created(self, model: type[Account | Product], references: set[str]) -> dict[str, tuple[Any, ...]]:
        """The id and name of each."""
        found = by_reference(model, references, "id name")
        if missing := sorted(references - found.keys()):
            ids = new_ids(model, len(missing))
            insert_with_defaults(model, ["id", "reference", "name"], list(zip(ids, missing, missing, strict=True)))
            found.update(zip(missing, zip(ids, missing, strict=True), strict=True))
            self._summary.remark(f"Unknown {model._meta.verbose_name_plural} created", missing)
        return found

    def company_id(self, reference: str | None) -> int:
        if reference in self._companies:
            return self._companies[reference]
        if not reference and len(self._companies) == 1:
            return next(iter(self._companies.values()))
        problem = f"There is no company {quoted(reference)}." if reference else "There are several companies."
        raise BadCell(f"{problem} Name one of {', '.join(sorted(self._companies)[:20])}.", "company")

    def codes_for(self, rate: Decimal) -> tuple[str]:
        if rate not in self._codes_of_rates:
            code, created = TaxCode.objects.get_or_create(code=f"{plain(rate)}%")
            if created:
                code.rates.create(valid_from=EARLIEST_DATE, rate=rate, category=usual_category(rate))
                self._summary.remark("Tax codes created", [code.code])
            elif TaxRate.objects.filter(tax_code=code).exclude(rate=rate).exists():
                raise BadCell(f"The tax code {code} has another rate too. Name a code under tax_code.", "tax_rate")
            self.tax_codes.add(code.code)
            self._codes_of_rates[rate] = (code.code,)
        return self._codes_of_rates[rate]


def line_from(cells: dict[str, Any], number: int, currency: str, catalogue: Catalogue) -> Line:
    """Raises BadCell or RuleError if the line could not be billed."""
    start, end, unit_price, pricing = cells["start_date"], cells["end_date"], cells["unit_price"], cells["pricing"]
    if end and end < start:
        raise BadCell(f"The line ends on {end}, before it starts on {start}.", "end_date")
    if (unit_price is None) == (not pricing):
        raise BadCell(f"Give a unit_price or a pricing{', not both' if pricing else ''}.", "unit_price")
    structure = catalogue.structures[pricing] if isinstance(pricing, str) and pricing else pricing or None
    product_id, product_name = catalogue.products[cells["product"]]
    line = Line(
        id=0,
        number=number,
        product_id=product_id,
        product=cells["product"],
        description=cells["description"] or product_name,
        billing_type=cells["billing_type"],
        start=start,
        end=end,
        billing_term=cells["billing_term"],
        charge_term=cells["charge_term"],
        anchor=cells["billing_anchor"],
        first_bill_date=cells["first_bill_date"],
        timing=cells["timing"],
        proration=cells["proration"],
        billed_elsewhere_through=cells["billed_to"],
        held=False,
        tax_codes=_tax_codes(cells["tax_code"], cells["tax_rate"], catalogue),
        places=currency_places(currency),
        versions=(Version(1, start, Price(cells["quantity"], unit_price, structure, cells["discount_percent"])),),
    )
    check_line(line, currency)
    return line


def _tax_codes(codes: tuple[str, ...], rate: Decimal | None, catalogue: Catalogue) -> tuple[str, ...]:
    if rate is not None:
        if codes:
            raise BadCell("Give a tax_code or a tax_rate, not both.", "tax_rate")
        return catalogue.codes_for(rate)
    for code in codes:
        if code not in catalogue.tax_codes:
            raise BadCell(f"There is no tax code {quoted(code)}. Import it first, or give a tax_rate.", "tax_code")
    return codes


def cells_of(line: Line) -> dict[str, Any]:
    """The row that would make this line, as it began. Its pricing is the structure itself."""
    price = line.versions[0].price
    return {
        "product": line.product,
        "description": line.description,
        "start_date": line.start,
        "end_date": line.end,
        "billing_type": line.billing_type,
        "quantity": price.quantity,
        "unit_price": price.unit_price,
        "pricing": price.structure,
        "discount_percent": price.discount_percent,
        "billing_term": line.billing_term,
        "charge_term": line.charge_term,
        "billing_anchor": line.anchor,
        "first_bill_date": line.first_bill_date,
        "timing": line.timing,
        "proration": line.proration,
        "tax_code": line.tax_codes,
        "billed_to": line.billed_elsewhere_through,
    }
