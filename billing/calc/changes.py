"""What a change request makes of a contract's lines."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple

from billing.calc.errors import NothingToDo, RuleError
from billing.calc.lines import Line, Price, Version, in_force, span
from billing.calc.terms import DAY


class Change(NamedTuple):
    """To one existing line. `price` holds only the fields of Price that change."""

    line_id: int
    effective: date
    price: dict[str, Any]
    end: date | None = None
    tax_codes: tuple[str, ...] = ()


@dataclass
class Outcome:
    lines: list[Line]  # all of them, as they would be; added ones have id 0
    first_day: dict[int, date]  # by the number of each line that is touched, the first day that differs


def changed(
    before: Sequence[Line], changes: Sequence[Change], added: Sequence[Line], contract_end: date | None
) -> Outcome:
    lines = {line.id: replace(line) for line in before}
    outcome = Outcome(list(lines.values()), {})
    if strangers := {change.line_id for change in changes} - lines.keys():
        raise RuleError(f"The request changes {len(strangers)} line(s) of another contract. Remove them.")

    def touch(line: Line, day: date) -> None:
        if line.billed_elsewhere_through and day <= line.billed_elsewhere_through:
            raise RuleError(
                f"Line {line.number} was billed elsewhere through {line.billed_elsewhere_through}, "
                f"so nothing can change before {line.billed_elsewhere_through + DAY}."
            )
        outcome.first_day[line.number] = min(day, outcome.first_day.get(line.number, day))

    own_ends = {change.line_id: change.end for change in changes if change.end}
    for line, end in _new_ends(outcome.lines, own_ends, contract_end):
        touch(line, min(end, line.last_day or end) + DAY)
        line.end = end
    for change in sorted(changes, key=lambda change: change.effective):
        line = lines[change.line_id]
        if change.price and (day := _reprice(line, change)):
            touch(line, day)
        if change.tax_codes and change.tax_codes != line.tax_codes:
            # Tax is not effective-dated: it applies to whatever is drafted from now on.
            line.tax_codes = change.tax_codes
            outcome.first_day.setdefault(line.number, line.start)
    ends = span(outcome.lines)[1]
    for line in added:
        outcome.lines.append(_fitted(line, contract_end or ends))
        outcome.first_day[line.number] = line.start
    if not outcome.first_day:
        raise NothingToDo("The request changes nothing. Edit it or reject it.")
    return outcome


def _new_ends(lines: list[Line], own_ends: dict[int, date], contract_end: date | None) -> list[tuple[Line, date]]:
    old_end = span(lines)[1]
    found = []
    for line in lines:
        end = own_ends.get(line.id) or line.last_day
        if contract_end and (end is None or end > contract_end):
            end = contract_end
        elif contract_end and line.id not in own_ends and end == old_end and not line.one_off:
            end = end if line.cancelled else contract_end
        if end and max(end, line.start - DAY) != line.last_day:
            found.append((line, max(end, line.start - DAY)))
    if contract_end and old_end and contract_end > old_end and not found:
        raise RuleError(f"No recurring or usage line ends with the contract on {old_end}, so none can be extended.")
    return found


def _fitted(line: Line, contract_end: date | None) -> Line:
    """An added line with no end of its own ends with the contract."""
    if contract_end and not line.end and not line.one_off:
        return replace(line, end=contract_end)
    return line


def _reprice(line: Line, change: Change) -> date | None:
    """Add versions, and return the day they start, if anything differs.

    A change carries on through later versions, each field up to the version that itself changed that field.
    """
    day = line.start if line.one_off else max(change.effective, line.start)
    if line.last_day and day > line.last_day:
        raise RuleError(f"Line {line.number} ends on {line.last_day}, before the change on {day}. Extend it too.")
    if line.metered and "quantity" in change.price:
        raise RuleError(f"Line {line.number} is billed by usage, so it has no quantity to change.")
    previous, carried = line.version_on(day).price, change.price
    number = max(version.number for version in line.versions)
    new: list[Version] = []
    for starts, price in [(day, previous), *((v.starts, v.price) for v in line.versions if v.starts > day)]:
        carried = {name: value for name, value in carried.items() if _same(name, price, previous)}
        if (repriced := price._replace(**carried)) != price:
            new.append(Version(number + len(new) + 1, starts, repriced))
        previous = price
    line.versions = in_force([*line.versions, *new])
    return new[0].starts if new else None


def _same(field: str, one: Price, other: Price) -> bool:
    # A unit price and a structure stand in for each other, so they are set together.
    names = ("unit_price", "structure") if field in ("unit_price", "structure") else (field,)
    return all(getattr(one, name) == getattr(other, name) for name in names)


def price_fields(
    quantity: Decimal | None, unit_price: Decimal | None, structure: object, discount_percent: Decimal | None
) -> dict[str, Any]:
    """The `price` of a Change, from values of which None means unchanged."""
    given = {"quantity": quantity, "discount_percent": discount_percent}
    fields: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if unit_price is not None or structure:
        fields |= {"unit_price": unit_price, "structure": structure}
    return fields
