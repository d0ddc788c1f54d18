"""What a quantity costs under a pricing structure. Each calculator returns its working with the exact amount."""

from decimal import Decimal, localcontext
from enum import StrEnum
from typing import NamedTuple

from billing.calc.errors import RuleError
from billing.calc.money import EXACT, HUNDRED, ZERO, plain, round_money


class PriceModel(StrEnum):
    TIERED = "tiered"
    VOLUME = "volume"
    PACKAGE = "package"


class Tier(NamedTuple):
    up_to: Decimal | None
    unit_price: Decimal
    flat_fee: Decimal = ZERO


class Structure(NamedTuple):
    """Tiers ascend, with the open one last. A package structure has one, whose price is per package."""

    id: int
    reference: str
    currency: str
    model: str
    tiers: tuple[Tier, ...]
    package_size: Decimal | None = None
    free_units: Decimal = ZERO


Priced = tuple[Decimal, str]


def check_structure(structure: Structure) -> None:
    name, bounds = structure.reference, [tier.up_to for tier in structure.tiers]
    if not bounds:
        raise RuleError(f"The pricing {name} has no tiers. Add at least one.")
    if bounds.count(None) != 1:
        raise RuleError(f"The pricing {name} needs exactly one open tier: leave “up to” empty on the last.")
    if len(set(bounds)) != len(bounds):
        raise RuleError(f"The pricing {name} has two tiers with the same “up to”.")
    if structure.model == PriceModel.PACKAGE and (len(bounds) > 1 or not structure.package_size):
        raise RuleError(f"The package pricing {name} needs a package size and exactly one price.")


def price_of(structure: Structure, quantity: Decimal, places: int) -> Priced:
    with localcontext(EXACT):
        return _CALCULATORS[structure.model](structure, quantity, places)


def _at_tier(tier: Tier, quantity: Decimal, places: int, unit: str = "") -> Priced:
    working = f"{plain(quantity)}{unit} × {plain(tier.unit_price, places)}"
    if tier.flat_fee:
        working += f" + {plain(tier.flat_fee, places)} flat"
    return quantity * tier.unit_price + tier.flat_fee, working


def _tiered(structure: Structure, quantity: Decimal, places: int) -> Priced:
    bands, below = [], ZERO
    for tier in structure.tiers:
        reached = quantity if tier.up_to is None else min(quantity, tier.up_to)
        bands.append(_at_tier(tier, reached - below, places))
        if reached == quantity:
            break
        below = reached
    return sum((amount for amount, _ in bands), ZERO), " + ".join(working for _, working in bands)


def _volume(structure: Structure, quantity: Decimal, places: int) -> Priced:
    tier = next(tier for tier in structure.tiers if tier.up_to is None or quantity <= tier.up_to)
    return _at_tier(tier, quantity, places)


def _package(structure: Structure, quantity: Decimal, places: int) -> Priced:
    assert structure.package_size
    whole, rest = divmod(max(quantity - structure.free_units, ZERO), structure.package_size)
    packages = whole + bool(rest)
    unit = f" package{'' if packages == 1 else 's'} of {plain(structure.package_size)}"
    amount, working = _at_tier(structure.tiers[0], packages, places, unit)
    return amount, f"{working} after {plain(structure.free_units)} free" if structure.free_units else working


_CALCULATORS = {
    PriceModel.TIERED.value: _tiered,
    PriceModel.VOLUME.value: _volume,
    PriceModel.PACKAGE.value: _package,
}


def moved_price(
    unit_price: Decimal | None, structure: Structure | None, percent: Decimal, places: int
) -> tuple[Decimal | None, Structure | None]:
    """Whichever of the two is given, up or down by a percentage."""

    def moved(price: Decimal) -> Decimal:
        return round_money(price, places, HUNDRED + percent, HUNDRED)

    if structure:
        tiers = tuple(Tier(tier.up_to, moved(tier.unit_price), moved(tier.flat_fee)) for tier in structure.tiers)
        return None, structure._replace(tiers=tiers)
    assert unit_price is not None
    return moved(unit_price), None
