"""Pricing structures: one row a tier."""

from billing.calc.money import ZERO
from billing.calc.pricing import Structure, Tier
from billing.contracts.pricing import save_structures
from billing.db.sql import by_reference
from billing.imports.importers.base import Importer, Record, values_in
from billing.imports.reading import words
from billing.imports.reading.columns import Choice, Column, Number, Price, Reference
from billing.models import Pricing, PricingTier


class PricingStructures(Importer):
    name, noun, key = "pricing", "Pricing structures", "pricing"
    tables = [Pricing, PricingTier]
    columns = [
        Reference("pricing", Pricing.reference, required=True),
        Column("currency", Pricing.currency, words.code, required=True),
        Choice("model", Pricing.model, required=True),
        Number("up_to", PricingTier.up_to),
        Price("unit_price", PricingTier.unit_price, required=True),
        Price("flat_fee", PricingTier.flat_fee, default=ZERO),
        Number("package_size", Pricing.package_size),
        Number("free_units", Pricing.free_units, default=None),
    ]

    def take(self, records: list[Record]) -> None:
        ids = by_reference(Pricing, values_in(records, "pricing"), "id")
        wanted = []
        for record in records:
            whole = self.defaults | self.agreed(record, "pricing", "currency", "model", "package_size", "free_units")
            wanted.append(
                Structure(
                    id=ids.get(whole["pricing"], (0,))[0],
                    reference=whole["pricing"],
                    currency=whole["currency"],
                    model=whole["model"],
                    tiers=tuple(Tier(*((self.defaults | row.cells)[name] for name in Tier._fields)) for row in record),
                    package_size=whole["package_size"],
                    free_units=whole["free_units"] or ZERO,
                )
            )
        self.report(save_structures(wanted, self.actor), [{None: record[0]} for record in records])
