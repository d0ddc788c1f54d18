"""Pricing structures: loading them, and the copies that amendments and renewals point at."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from decimal import Decimal
from hashlib import sha256
from typing import Any

from background.actors import Actor
from billing.calc.money import plain
from billing.calc.pricing import Structure, Tier
from billing.db.sql import by_reference
from billing.history.trail import edit, record
from billing.models import ChangeRequest, Pricing, PricingTier

_OWN_FIELDS = [name for name in Structure._fields if name != "tiers"]


def load_structures(pricing_ids: Iterable[int | None]) -> dict[int | None, Structure]:
    if not (ids := set(filter(None, pricing_ids))):
        return {}
    tiers = defaultdict(list)
    for pricing_id, *tier in PricingTier.objects.filter(pricing__in=ids).values_list("pricing", *Tier._fields):
        tiers[pricing_id].append(Tier(*tier))
    rows = Pricing.objects.filter(id__in=ids).values(*_OWN_FIELDS)
    return {row["id"]: Structure(**row, tiers=tuple(tiers[row["id"]])) for row in rows}


def structures_named(references: Iterable[str]) -> dict[str, Structure]:
    ids = (key for (key,) in by_reference(Pricing, references, "id").values())
    return {structure.reference: structure for structure in load_structures(ids).values()}


def why_locked(pricing_id: int) -> str:
    """Why a structure can no longer change, if so."""
    pricing = Pricing.objects.get(id=pricing_id)
    if pricing.copied_from_id or pricing.lines.exclude(contract__status="draft").exists() or pricing.versions.exists():
        return f"{pricing} is in use, so it cannot change. Move contracts to a copy of it, with change requests."
    if request := ChangeRequest.objects.filter(lines__pricing=pricing, status=ChangeRequest.Status.READY).first():
        return f"{pricing} cannot change while {request}, which names it, is ready. Return that to draft first."
    return ""


def structure_values(structure: Structure) -> dict[str, Any]:
    own = {name: getattr(structure, name) for name in _OWN_FIELDS if name != "id"}
    return own | {f"tier {number}": tier._asdict() for number, tier in enumerate(structure.tiers, 1)}


def as_model(structure: Structure) -> Pricing:
    return Pricing(**{name: getattr(structure, name) for name in _OWN_FIELDS} | {"id": structure.id or None})


def insert_tiers(structures: Iterable[Structure]) -> None:
    PricingTier.objects.bulk_create(
        PricingTier(pricing_id=structure.id, **tier._asdict()) for structure in structures for tier in structure.tiers
    )


def store_copies(structures: Collection[Structure], actor: Actor) -> dict[Structure, Structure]:
    """Save structures whose tiers were moved, and which still have the id of their original. Returns each one's copy.

    A copy is named after its content, so that all chunks and runs that need the same one share it.
    """
    if not structures:
        return {}
    references = {structure: _copy_reference(structure) for structure in structures}
    originals = {reference: structure for structure, reference in references.items()}
    models = [as_model(each._replace(id=0, reference=reference)) for reference, each in sorted(originals.items())]
    for model in models:
        model.copied_from_id = originals[model.reference].id
    Pricing.objects.bulk_create(models, ignore_conflicts=True)
    stored = Pricing.objects.filter(reference__in=originals)
    copies = {
        name: originals[name]._replace(id=key, reference=name) for name, key in stored.values_list("reference", "id")
    }
    new = [copies[name] for name in stored.filter(tiers=None).values_list("reference", flat=True)]
    insert_tiers(new)
    record(actor, (edit("pricing", copy.id, copy.reference, None, structure_values(copy)) for copy in new))
    return {structure: copies[reference] for structure, reference in references.items()}


def _copy_reference(structure: Structure) -> str:
    figures = [structure.package_size, structure.free_units, *(figure for tier in structure.tiers for figure in tier)]
    content = " ".join([structure.currency, structure.model, *(plain(figure or Decimal(0)) for figure in figures)])
    return f"{structure.reference.partition('~')[0][:80]}~{sha256(content.encode()).hexdigest()[:12]}"
