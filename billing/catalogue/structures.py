"""Pricing structures: loading them, and the copies that amendments and renewals point at."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from decimal import Decimal
from hashlib import sha256

from billing.calc.money import plain
from billing.calc.pricing import Structure, Tier
from billing.models import Pricing, PricingTier


def load_structures(pricing_ids: Iterable[int | None]) -> dict[int | None, Structure]:
    ids = set(filter(None, pricing_ids))
    tiers = defaultdict(list)
    columns = ("pricing_id", "up_to", "unit_price", "flat_fee")
    for pricing_id, *tier in PricingTier.objects.filter(pricing__in=ids).values_list(*columns):
        tiers[pricing_id].append(Tier(*tier))
    rows = Pricing.objects.filter(id__in=ids).values_list(
        "id", "reference", "currency", "model", "package_size", "free_units"
    )
    return {row[0]: Structure(*row[:4], tuple(tiers[row[0]]), *row[4:]) for row in rows}


def store_copies(structures: Collection[Structure]) -> dict[Structure, int]:
    """Save structures whose tiers were moved; each still has the id of its original.

    A copy is named after its content, so that all chunks and runs that need the same one share it.
    """
    references = {structure: _copy_reference(structure) for structure in structures}
    by_reference = {reference: structure for structure, reference in references.items()}
    Pricing.objects.bulk_create(
        (
            Pricing(
                reference=reference,
                currency=structure.currency,
                model=structure.model,
                package_size=structure.package_size,
                free_units=structure.free_units,
                copied_from_id=structure.id,
            )
            for reference, structure in sorted(by_reference.items())
        ),
        ignore_conflicts=True,
    )
    copies = Pricing.objects.filter(reference__in=by_reference)
    PricingTier.objects.bulk_create(
        PricingTier(pricing=copy, **tier._asdict())
        for copy in copies.filter(tiers=None)
        for tier in by_reference[copy.reference].tiers
    )
    ids = dict(copies.values_list("reference", "id"))
    return {structure: ids[reference] for structure, reference in references.items()}


def _copy_reference(structure: Structure) -> str:
    figures = [structure.package_size, structure.free_units, *(figure for tier in structure.tiers for figure in tier)]
    content = " ".join([structure.currency, structure.model, *(plain(figure or Decimal(0)) for figure in figures)])
    return f"{structure.reference.partition('~')[0][:80]}~{sha256(content.encode()).hexdigest()[:12]}"
