"""Saving pricing structures. It stands here because the drafts that use a structure follow it."""

from collections.abc import Sequence
from itertools import count

from django.db import transaction

from background.actors import Actor
from billing.calc.errors import RuleError
from billing.calc.pricing import Structure, check_structure, in_order
from billing.catalogue.structures import as_model, insert_tiers, load_structures, structure_values, why_locked
from billing.contracts.figures import refresh_drafts
from billing.contracts.loading import lock_contracts
from billing.db.sql import lock_rows
from billing.history.permissions import check_may
from billing.history.trail import edit, record
from billing.models import Contract, ContractLine, Pricing, PricingTier
from billing.models.fields import REFERENCE_LENGTH
from billing.results import Effect, OperationResult, Saved


def drafts_using(pricing_id: int) -> list[int]:
    lines = ContractLine.objects.filter(pricing=pricing_id, contract__status=Contract.Status.DRAFT)
    return list(lines.values_list("contract", flat=True).distinct())


def lock_structure(pricing_id: int) -> None:
    """Its drafts too, or one could be activated at prices that are about to change."""
    lock_contracts(drafts_using(pricing_id))
    lock_rows(Pricing, [pricing_id])


@transaction.atomic
def save_structures(wanted: Sequence[Structure], actor: Actor) -> OperationResult[Saved]:
    """One with an id takes the place of the stored one, with all its tiers."""
    stored, new = load_structures(structure.id for structure in wanted), {}
    result: OperationResult[Saved] = OperationResult()
    for position, structure in enumerate(wanted):
        structure = structure._replace(tiers=in_order(structure.tiers))
        try:
            if structure == stored.get(structure.id):
                result.done.append(Saved(position, structure.id, Effect.UNCHANGED))
                continue
            check_may(actor, "change" if structure.id else "add", Pricing)
            check_structure(structure)
            if structure.id:
                _update(structure, actor)
                result.done.append(Saved(position, structure.id, Effect.UPDATED))
            else:
                new[position] = structure
        except RuleError as error:
            result.refuse(position, error)
    models = Pricing.objects.bulk_create(map(as_model, new.values()))
    created = {position: new[position]._replace(id=model.pk) for position, model in zip(new, models, strict=True)}
    insert_tiers(created.values())
    record(actor, (edit("pricing", each.id, each.reference, None, structure_values(each)) for each in created.values()))
    result.done += [Saved(position, structure.id, Effect.CREATED) for position, structure in created.items()]
    return result


def _update(structure: Structure, actor: Actor) -> None:
    lock_structure(structure.id)
    old, drafts = load_structures([structure.id])[structure.id], drafts_using(structure.id)
    if reason := why_locked(structure.id):
        raise RuleError(reason, "reference")
    if drafts and structure.currency != old.currency:
        raise RuleError(f"Draft contracts in {old.currency} use {old.reference}.", "currency")
    as_model(structure).save(force_update=True)
    PricingTier.objects.filter(pricing=old.id).delete()
    insert_tiers([structure])
    refresh_drafts(drafts)
    record(actor, [edit("pricing", old.id, structure.reference, structure_values(old), structure_values(structure))])


def copy_structure(pricing_id: int, actor: Actor) -> int:
    """An editable twin, under the first free name. Returns its id."""
    original = load_structures([pricing_id])[pricing_id]
    stem = original.reference.partition("~")[0][: REFERENCE_LENGTH - 10]
    names = (f"{stem}-{serial}" for serial in count(2))
    free = next(name for name in names if not Pricing.objects.filter(reference=name).exists())
    return save_structures([original._replace(id=0, reference=free)], actor).required()[0].id
