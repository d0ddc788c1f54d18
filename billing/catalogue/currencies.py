"""Currencies that are no longer in use."""

from datetime import date
from functools import cache

from billing.calc.errors import RuleError


def check_in_use(currency: str, day: date) -> None:
    if day > (last := _last_days().get(currency, date.max)):
        raise RuleError(f"{currency} was withdrawn, and last in use on {last}. Choose a current currency.", "currency")


@cache
def _last_days() -> dict[str, date]:
    """The last day on which any country used each, as the Unicode CLDR has it."""
    from babel.core import get_global

    found: dict[str, date] = {}
    for currencies in get_global("territory_currencies").values():
        for currency, _, until, _ in currencies:
            found[currency] = max(date(*until) if until else date.max, found.get(currency, date.min))
    return found
