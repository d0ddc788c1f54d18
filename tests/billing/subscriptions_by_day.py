"""A second opinion on a subscription: one unbroken run of days, with no contracts, and none of the product's code."""

from calendar import monthrange
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date, timedelta
from fractions import Fraction
from itertools import count, pairwise
from math import floor

DAY = timedelta(days=1)


class Item:
    def __init__(self, months, in_arrears, is_metered, quantity, price):
        self.months, self.in_arrears, self.is_metered = months, in_arrears, is_metered
        self.quantities, self.prices, self.usage = {date.min: quantity}, {date.min: price}, defaultdict(int)

    def __repr__(self):
        return str(vars(self))


def latest(values, day):
    return max(since for since in values if since <= day)


@dataclass
class Subscription:
    reference: str
    start: date
    length: int  # of each renewal, in months. The first term is a year.
    percent: int
    is_automatic: bool
    items: list
    billed_elsewhere_through: date | None = None
    moves_on: date | None = None
    leaves_on: date | None = None
    activated_through: date = field(init=False)

    def __post_init__(self):
        self.first_end = self.activated_through = self.month(12) - DAY
        self.renewals = [self.month(12 + self.length * number) for number in range(12)]

    def month(self, number):
        year, month = divmod(self.start.year * 12 + self.start.month - 1 + number, 12)
        return date(year, month + 1, min(self.start.day, monthrange(year, month + 1)[1]))

    def end_of_term(self, day):
        return next(start for start in self.renewals if start > day) - DAY

    def ends_a_term(self, day):
        return day + DAY in (*self.renewals, self.moves_on)

    def agreed_end(self, today):
        return self.end_of_term(today) if self.is_automatic else self.activated_through

    def account_on(self, day):
        return "NEW" if self.moves_on and day >= self.moves_on else f"A{self.reference}"

    def period_of(self, item, day):
        return next(number for number in count() if self.month((number + 1) * item.months) > day)

    def price_on(self, item, day):
        """The last that was agreed, raised at each renewal since."""
        since = latest(item.prices, day)
        price = item.prices[since]
        for _ in (start for start in self.renewals if since < start <= day):
            price = Fraction(floor(price * (100 + self.percent) + Fraction(1, 2)), 100)
        return price

    def due_by(self, today):
        """By line, account and period: the worth, and in how many parts it may be rounded.

        First for the time that was agreed, then for the one renewal that waits for a person.
        """
        agreed_end = self.leaves_on or self.agreed_end(today)
        last = agreed_end if self.leaves_on or self.is_automatic else self.end_of_term(agreed_end + DAY)
        agreed, not_agreed = {}, {}
        for line, item in enumerate(self.items, 1):
            for number in range(self.period_of(item, max(today, self.billed_elsewhere_through or today)) + 1):
                first, following = self.month(number * item.months), self.month((number + 1) * item.months)
                period = [first + DAY * later for later in range((following - first).days)]
                for account in {self.account_on(day) for day in (self.start, *period)}:
                    served = [day for day in period if day <= last and self.account_on(day) == account]
                    exact, parts = self._worth(item, served, len(period))
                    if served and (served[-1] + DAY if item.in_arrears else served[0]) > today:
                        continue
                    if (
                        account != "NEW"
                        and first <= (self.billed_elsewhere_through or date.min)
                        and not item.is_metered
                    ):
                        exact -= item.prices[date.min] * item.quantities[date.min]
                    (not_agreed if served and served[0] > agreed_end else agreed)[line, account, number] = exact, parts
        return agreed, not_agreed

    def _worth(self, item, days, length):
        terms = [(self.price_on(item, day), item.quantities[latest(item.quantities, day)]) for day in days]
        if item.is_metered:
            exact = sum(price * item.usage[day] for day, (price, _) in zip(days, terms, strict=True))
        else:
            exact = sum(price * quantity / length for price, quantity in terms)
        return exact, 1 + sum(one != other for one, other in pairwise(terms))
