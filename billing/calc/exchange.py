"""Exchange rates, by which tax in a foreign currency is stated in the company's own."""

from collections.abc import Iterator, Mapping
from datetime import date, timedelta
from decimal import Decimal
from typing import NamedTuple

from billing.calc.money import ONE, currency_places, plain, round_money

OLDEST_RATE = timedelta(days=35)


class Quote(NamedTuple):
    day: date
    rate: Decimal  # units of a currency for one of its base


class Rate(NamedTuple):
    """`amount` in a document's currency is worth `home_amount`. As a pair, an inverse or a cross rate is exact."""

    home_currency: str
    day: date
    amount: Decimal
    home_amount: Decimal

    def convert(self, amount: Decimal) -> Decimal:
        return round_money(amount, currency_places(self.home_currency), self.home_amount, self.amount)

    def as_stored(self) -> list[str]:
        return [self.home_currency, self.day.isoformat(), plain(self.amount), plain(self.home_amount)]

    @classmethod
    def from_stored(cls, stored: list[str] | None) -> "Rate | None":
        return cls(stored[0], date.fromisoformat(stored[1]), *map(Decimal, stored[2:])) if stored else None


def latest_rate(quotes: Mapping[tuple[str, str], Quote], currency: str, home: str) -> Rate | None:
    """From the latest quote of each currency and base. Of those that are as fresh, a direct one comes first."""
    return max(_rates(quotes, currency, home), key=lambda rate: rate.day, default=None)


def _rates(quotes: Mapping[tuple[str, str], Quote], currency: str, home: str) -> Iterator[Rate]:
    if direct := quotes.get((currency, home)):
        yield Rate(home, direct.day, direct.rate, ONE)
    if inverse := quotes.get((home, currency)):
        yield Rate(home, inverse.day, ONE, inverse.rate)
    for base in sorted({base for _, base in quotes}):
        if (foreign := quotes.get((currency, base))) and (own := quotes.get((home, base))):
            yield Rate(home, min(foreign.day, own.day), foreign.rate, own.rate)
