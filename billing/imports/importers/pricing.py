"""Pricing structures: one row a tier."""

from decimal import Decimal

from billing.calc.errors import RuleError
from billing.calc.money import ZERO
from billing.calc.pricing import PriceModel, Structure, Tier, check_structure
from billing.contracts.figures import refresh_drafts
from billing.contracts.loading import lock_contracts
from billing.imports.faults import BadCell
from billing.imports.importers.base import Importer, Record, Structures
from billing.imports.reading import words
from billing.imports.reading.columns import Choice, Column, Number, Price, Reference
from billing.imports.summary import CREATED, UNCHANGED, UPDATED
from billing.models import Contract, Pricing, PricingTier

_NO_BOUND = Decimal("Infinity")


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
        known, created = Structures(records), []
        for record in records:
            try:
                structure = self._structure(record)
                if not (old := known.get(structure.reference)):
                    created.append(structure)
                elif structure._replace(id=old.id) == old:
                    self.summary.counts[UNCHANGED] += 1
                else:
                    self._update(structure._replace(id=old.id), old)
            except (BadCell, RuleError) as error:
                self.refuse(record[0], error)
        saved = Pricing.objects.bulk_create(map(_model_of, created))
        _insert_tiers([structure._replace(id=pricing.pk) for structure, pricing in zip(created, saved, strict=True)])
        self.summary.counts[CREATED] += len(created)

    def _structure(self, record: Record) -> Structure:
        whole = self.defaults | self.agreed(record, "pricing", "currency", "model", "package_size", "free_units")
        tiers = [Tier(*((self.defaults | row.cells)[name] for name in Tier._fields)) for row in record]
        tiers.sort(key=lambda tier: _NO_BOUND if tier.up_to is None else tier.up_to)
        if tiers[0].up_to is not None and tiers[0].up_to <= 0:
            raise BadCell("“Up to” must be above zero in every tier.", "up_to")
        size, free = whole["package_size"], whole["free_units"] or ZERO
        if whole["model"] != PriceModel.PACKAGE and (size is not None or free):
            raise BadCell("Only package pricing has this. Leave it empty.", "free_units" if free else "package_size")
        if size is not None and size <= 0:
            raise BadCell("The package size must be above zero.", "package_size")
        structure = Structure(0, whole["pricing"], whole["currency"], whole["model"], tuple(tiers), size, free)
        check_structure(structure)
        return structure

    def _update(self, structure: Structure, old: Structure) -> None:
        users = list(Contract.objects.filter(lines__pricing=old.id, status="draft").values_list("id", flat=True))
        lock_contracts(users)  # so that none is activated meanwhile
        if Pricing.objects.get(id=old.id).is_locked():
            raise BadCell(
                f"{old.reference} is in use, so it cannot change. Import the new prices under another name, "
                "and move contracts to it with change requests.",
                "pricing",
            )
        if users and structure.currency != old.currency:
            raise BadCell(f"Draft contracts in {old.currency} use {old.reference}.", "currency")
        _model_of(structure).save(force_update=True)
        PricingTier.objects.filter(pricing=old.id).delete()
        _insert_tiers([structure])
        refresh_drafts(users)
        self.summary.counts[UPDATED] += 1


def _model_of(structure: Structure) -> Pricing:
    fields = {name: value for name, value in structure._asdict().items() if name != "tiers"}
    return Pricing(**fields | {"id": structure.id or None})


def _insert_tiers(structures: list[Structure]) -> None:
    PricingTier.objects.bulk_create(
        PricingTier(pricing_id=structure.id, **tier._asdict()) for structure in structures for tier in structure.tiers
    )
