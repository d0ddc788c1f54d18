"""A line's price over time, and how a change moves it."""

from collections.abc import Mapping, Sequence
from datetime import date
from decimal import Decimal
from typing import Any

from billing.calc.lines import Line, Price, Version, on, opening_versions, set_versions
from billing.calc.money import ZERO
from billing.calc.pricing import moved_price
from billing.calc.terms import DAY

Series = Sequence[Version]  # by date; their numbers do not count

# What a change sets together. A unit price and a structure stand in for each other.
FIELDS = {"quantity": ("quantity",), "price": ("unit_price", "structure"), "discount": ("discount_percent",)}


def value_of(price: Price, field: str) -> object:
    """For comparing. A structure goes by its name, which a copy has before it is saved."""
    if field == "price":
        return price.structure.reference if price.structure else price.unit_price
    return price.quantity if field == "quantity" else price.discount_percent


def differing(one: Price, other: Price) -> list[str]:
    return [field for field in FIELDS if value_of(one, field) != value_of(other, field)] if one != other else []


def taken_from(price: Price, *fields: str) -> dict[str, Any]:
    return {name: getattr(price, name) for field in fields for name in FIELDS[field]}


def price_fields(
    quantity: Decimal | None, unit_price: Decimal | None, structure: object, discount_percent: Decimal | None
) -> dict[str, Any]:
    """The attributes of a Price that change, from values of which None means unchanged."""
    given = {"quantity": quantity, "discount_percent": discount_percent}
    fields: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if unit_price is not None or structure:
        fields |= {"unit_price": unit_price, "structure": structure}
    return fields


def moved(price: Price, percent: Decimal, places: int) -> Price:
    unit_price, structure = moved_price(price.unit_price, price.structure, percent, places)
    return price._replace(unit_price=unit_price, structure=structure)


def since(series: Series, day: date) -> list[Version]:
    """The version in force on this day, as starting then, and the later ones."""
    current = on(series, day)
    first = current if current.starts == day else Version(0, day, current.price)
    return [first, *(version for version in series if version.starts > day)]


def repriced(series: Series, day: date, values: Mapping[str, Any], *, agreed: bool = False) -> list[Version]:
    """A change carries on through later versions, each field up to the version that itself set that field."""
    first, *later = since(series, day)
    changed, previous = [Version(0, day, first.price._replace(**values), first.agreed or agreed)], first.price
    for version in later:
        own = {*differing(version.price, previous), *(["price"] if version.agreed else [])}
        values = {name: value for name, value in values.items() if not any(name in FIELDS[field] for field in own)}
        changed.append(version._replace(price=version.price._replace(**values)))
        previous = version.price
    return [*(version for version in series if version.starts < day), *changed]


def with_prices(line: Line, series: Series) -> Line:
    """The line with as few new versions as make it follow the series. Those that it has are never altered."""
    versions = [*line.versions, *line.superseded]
    number, previous = max(version.number for version in versions), None
    for day in sorted({max(version.starts, line.start) for version in (*line.versions, *series)}):
        wanted, stored = on(series, day), line.version_on(day)
        agreed = wanted.agreed and wanted.starts == day and day > (line.last_day or day)
        # Without a new version, this is the price that the day would have.
        given = stored if stored.starts == day or previous is None else Version(0, day, previous)
        if differing(wanted.price, given.price) or (agreed and not given.agreed):
            versions.append(Version(number := number + 1, day, wanted.price, agreed))
        previous = wanted.price
    line = line.but()
    set_versions(line, versions)
    return line


def afresh(line: Line, series: Series) -> Line:
    """For a line that has never been billed: it starts at the series' price of its first day."""
    opening = opening_versions(line.start, on(series, line.start).price, line.discount_until)
    return with_prices(line.but(versions=opening, superseded=(), original_end=None), since(series, line.start))


def first_difference(old: Line, new: Line) -> date | None:
    """The first day that is billed differently, if there is one."""
    days = [version.starts for version in new.versions if version not in old.versions]
    if new.tax_codes != old.tax_codes or new.start != old.start:
        days.append(min(old.start, new.start))  # Tax is not dated: it applies to whatever is drafted from now on.
    for ends in ((old.last_day, new.last_day), (old.billed_until, new.billed_until)):
        if ends[0] != ends[1]:
            days.append(min(filter(None, ends)) + DAY)
    return min(days, default=None)


def with_later_prices(line: Line, stored: Line) -> Line:
    """An edit of a draft's first price carries on through the later ones that it has."""
    first, series = line.versions[0].price, since(stored.versions, line.start)
    series = repriced(series, line.start, taken_from(first, *differing(first, stored.versions[0].price)))
    if line.discount_until and line.discount_until >= line.start:
        series = repriced(series, line.discount_until + DAY, {"discount_percent": ZERO})
    return afresh(line, series)
