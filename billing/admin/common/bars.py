"""A bar for each month, as the template `billing/bars.html` draws it."""

from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from billing.calc.money import ZERO
from billing.templatetags.billing_pages import money


class Bar(NamedTuple):
    month: date
    text: str
    bottom: float
    height: float
    negative: bool
    latest: bool  # the last month that has an amount


def bars(amounts: Mapping[date, Decimal], currency: str) -> list[Bar]:
    low, high = min(ZERO, *amounts.values()), max(ZERO, *amounts.values())
    latest = max((month for month, amount in amounts.items() if amount), default=max(amounts))

    def percent(amount: Decimal) -> float:
        return round(float(100 * amount / (high - low or 1)), 1)

    return [
        Bar(
            month,
            money(amount, currency),
            bottom=percent(min(amount, ZERO) - low),
            height=percent(abs(amount)),
            negative=amount < 0,
            latest=month == latest,
        )
        for month, amount in amounts.items()
    ]
