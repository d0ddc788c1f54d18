"""A contract line as the rules see it: fixed dates and terms, and effective-dated versions of its price."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from datetime import date
from decimal import Decimal
from enum import StrEnum
from operator import attrgetter
from typing import Any, NamedTuple

from billing.calc import periods
from billing.calc.errors import RuleError
from billing.calc.money import EXACT, HUNDRED, LARGEST_AMOUNT, ZERO
from billing.calc.pricing import Priced, Structure, check_structure, price_of
from billing.calc.terms import DAY, charges_per_period, parse_term
from billing.calc.workings import Working


class BillingType(StrEnum):
    RECURRING = "recurring"
    ONE_OFF = "one_off"
    USAGE = "usage"


class Timing(StrEnum):
    ADVANCE = "advance"
    ARREARS = "arrears"
    LAST_DAY = "last_day"


class Price(NamedTuple):
    """Has a unit price or a structure, never both."""

    quantity: Decimal
    unit_price: Decimal | None
    structure: Structure | None = None
    discount_percent: Decimal = ZERO

    def of(self, quantity: Decimal) -> Priced:
        """The exact amount for one charge term."""
        if self.structure:
            amount, working = price_of(self.structure, quantity)
        else:
            assert self.unit_price is not None
            amount = EXACT.multiply(quantity, self.unit_price)
            working = Working("units", quantity=quantity, price=self.unit_price)
        if self.discount_percent:
            amount = EXACT.divide(EXACT.multiply(amount, HUNDRED - self.discount_percent), HUNDRED)
            working = Working("discounted", factor=working, percent=self.discount_percent)
        return amount, working

    @property
    def pricing_id(self) -> int | None:
        return self.structure.id if self.structure else None


class Version(NamedTuple):
    number: int
    starts: date
    price: Price
    agreed: bool = False  # for after the line's end, where this price takes the place of a renewal's uplift


def on(versions: Sequence[Version], day: date) -> Version:
    """The one in force on this day, or else the first."""
    for version in reversed(versions):
        if version.starts <= day:
            return version
    return versions[0]


@dataclass(slots=True)
class Line:
    id: int  # 0 until it is saved
    contract_id: int
    number: int
    product_id: int
    product: str
    product_name: str
    own_description: str
    billing_type: str
    start: date
    end: date | None
    billing_term: str
    charge_term: str
    anchor: date | None
    first_bill_date: date | None
    timing: str
    proration: str
    billed_elsewhere_through: date | None
    held: bool
    tax_codes: tuple[str, ...]
    renew: bool | None = None
    discount_until: date | None = None
    succeeds: int | None = None  # the number of the line that it replaced when the billing term changed
    original_end: date | None = None  # set when a change first moves the end; LATEST_DATE if it had none
    kept_through: date | None = None  # it ended early with no refund, and stays billed through this day
    own_terms: Mapping[str, date] | None = None  # on a renewal: from when each no longer follows the term before
    _: KW_ONLY
    places: int = 2
    versions: tuple[Version, ...] = ()  # those in force, by date; the first starts with the line
    superseded: tuple[Version, ...] = ()  # by later ones of the same day
    # What `valuation.amounts` has worked out, by period and policy; under None, a full period at the last price.
    # Prices change only on a fresh copy, which `but` starts without these.
    known_amounts: dict[object, Decimal] = field(default_factory=dict, init=False, compare=False)

    def but(self, **changes: Any) -> "Line":
        """A copy with these values, which `dataclasses.replace` takes five times as long to make."""
        line = Line(*_columns_of(self), places=self.places, versions=self.versions, superseded=self.superseded)
        for name, value in changes.items():
            setattr(line, name, value)
        return line

    @property
    def description(self) -> str:
        return self.own_description or self.product_name

    @property
    def metered(self) -> bool:
        return self.billing_type == "usage"

    @property
    def one_off(self) -> bool:
        return self.billing_type == "one_off"

    @property
    def last_day(self) -> date | None:
        return self.end or (self.start if self.one_off else None)

    @property
    def cancelled(self) -> bool:
        """Ended before it began."""
        return self.end is not None and self.end < self.start

    @property
    def is_service(self) -> bool:
        """Recurring or usage, and not cancelled."""
        return not self.one_off and not self.cancelled

    @property
    def billed_until(self) -> date | None:
        return self.kept_through or self.end

    @property
    def elsewhere_through(self) -> date | None:
        """No other system billed past the end that the line then had, whatever date was imported."""
        through = self.billed_elsewhere_through
        return through and min(through, self.original_end or self.last_day or through)

    @property
    def timeline(self) -> periods.Timeline:
        return periods.timeline(
            None if self.billing_type == "one_off" else parse_term(self.billing_term),
            self.start,
            self.kept_through or self.end,
            self.anchor,
            self.first_bill_date,
            self.timing,
            self.billing_type == "usage",
            self.billed_elsewhere_through and self.elsewhere_through,
        )

    @property
    def charges_per_period(self) -> tuple[int, int]:
        if self.charge_term and self.billing_type == "recurring":
            return charges_per_period(self.billing_term, self.charge_term)
        return 1, 1

    def version_on(self, day: date) -> Version:
        return on(self.versions, day)


_columns_of = attrgetter(*(each.name for each in fields(Line) if not each.kw_only))


def opening_versions(start: date, price: Price, discount_until: date | None) -> tuple[Version, ...]:
    """What a line's own columns say. The end of a discount is version 2."""
    first = Version(1, start, price)
    return (
        (first, Version(2, discount_until + DAY, price._replace(discount_percent=ZERO))) if discount_until else (first,)
    )


def is_opening(line: Line, version: Version) -> bool:
    return version.number <= (2 if line.discount_until else 1)


def set_versions(line: Line, versions: Sequence[Version]) -> None:
    line.versions = in_force(versions)
    line.superseded = tuple(version for version in versions if version not in line.versions)


def in_force(versions: Sequence[Version]) -> tuple[Version, ...]:
    """By date. Of several that start on one day, the newest counts."""
    newest = {version.starts: version for version in sorted(versions, key=lambda version: version.number)}
    return tuple(newest[day] for day in sorted(newest))


def span(lines: Sequence[Line]) -> tuple[date, date | None]:
    """A contract spans its lines. If all are cancelled, it ends the day before it starts."""
    start = min([line.start for line in lines])
    ends = [line.last_day for line in lines if not line.cancelled]
    return start, None if None in ends else max(filter(None, ends), default=start - DAY)


def check_line(line: Line, currency: str, tax_codes: Collection[str], *, may_be_cancelled: bool = False) -> None:
    """Refuse a line that could not be billed."""
    if line.end and line.end < line.start and not may_be_cancelled:
        raise RuleError(f"The line ends on {line.end}, before it starts on {line.start}.", "end_date")
    if line.discount_until and line.discount_until < line.start:
        raise RuleError(f"The discount ends on {line.discount_until}, before the line starts.", "discount_until")
    for code in line.tax_codes:
        if code not in tax_codes:
            raise RuleError(f"There is no tax code {code}. Create it or choose another.", "tax_codes")
    times, _ = line.charges_per_period
    if line.metered and line.charge_term and charges_per_period(line.billing_term, line.charge_term) != (1, 1):
        raise RuleError("Usage is priced per billing period. Leave the charge term empty.", "charge_term")
    if (count := len(line.timeline.numbers)) > periods.MOST_PERIODS and line.end:
        raise RuleError(
            f"The line has {count:,} periods, and the limit is {periods.MOST_PERIODS:,}. "
            "Leave the end date empty if it has no end.",
            "end_date",
        )
    for price in (version.price for version in line.versions):
        if (price.unit_price is None) == (price.structure is None):
            raise RuleError("Give either a unit price or a pricing structure.", "unit_price")
        if price.structure:
            check_structure(price.structure)
            if price.structure.currency != currency:
                raise RuleError(
                    f"The pricing {price.structure.reference} is in {price.structure.currency}, "
                    f"but the contract is in {currency}.",
                    "pricing",
                )
        if abs(price.of(price.quantity)[0]) * times >= LARGEST_AMOUNT:
            raise RuleError(
                f"A period would cost {LARGEST_AMOUNT:,} or more. Check the quantity and the price.", "quantity"
            )


def check_lines(
    lines: Iterable[Line], currency: str, tax_codes: Collection[str], *, may_be_cancelled: bool = False
) -> None:
    """The same, naming the first line at fault."""
    for line in lines:
        try:
            check_line(line, currency, tax_codes, may_be_cancelled=may_be_cancelled)
        except RuleError as error:
            raise RuleError(f"Line {line.number}: {error}") from None
