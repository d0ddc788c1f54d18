"""A second opinion on what a line is worth: fractions, one day at a time, and none of the product's code."""

from collections import defaultdict
from datetime import date, timedelta
from fractions import Fraction
from itertools import pairwise

FIRST_DAY, LAST_DAY = date(2025, 1, 1), date(2028, 12, 31)
DAYS = [FIRST_DAY + timedelta(days=n) for n in range((LAST_DAY - FIRST_DAY).days + 1)]


def starts_a_period(term, anchor, day):
    if term == "+14d":
        return (day - anchor).days % 14 == 0
    if term in ("MB", "QB"):
        return day.day == 1 and (term == "MB" or day.month % 3 == 1)
    is_month_end = (day + timedelta(days=1)).day == 1
    on_the_day = day.day == anchor.day or (is_month_end and day.day < anchor.day)
    return on_the_day and (term == "+1M" or (day.month - anchor.month) % 3 == 0)


def graduated(units):
    """1.00 each for the first 20, and 0.40 after."""
    return min(units, 20) + max(units - 20, 0) * Fraction("0.4")


class DailyLine:
    def __init__(self, kind, term, anchor, start, end, price, quantity):
        self.kind, self.term, self.anchor, self.start, self.end = kind, term, anchor, start, end
        self.price = dict.fromkeys(DAYS, Fraction(price))  # for usage, a factor on the graduated price
        self.quantity = dict.fromkeys(DAYS, Fraction(quantity))
        self.usage = defaultdict(int)

    def covers(self, day):
        return self.start <= day <= self.end

    def set_from(self, values, first, value):
        """Until the day on which something else was agreed."""
        first = max(first, self.start)
        old = values[first]
        for day in DAYS[DAYS.index(first) :]:
            if values[day] != old:
                break
            values[day] = Fraction(value)

    def amend(self, first, percent):
        if max(first, self.start) > self.end:
            return
        at_the_end = self.price[self.end]
        for day in DAYS[DAYS.index(max(first, self.start)) :]:
            if day > self.end and self.price[day] != at_the_end:
                break
            self.price[day] *= 1 + Fraction(percent) / 100

    def periods(self):
        days = []
        for day in DAYS:
            if starts_a_period(self.term, self.anchor, day):
                yield days
                days = []
            days.append(day)

    def worth(self, through=LAST_DAY):
        """By the first day covered of each period: its exact worth so far, and in how many parts it may be rounded."""
        found = {}
        for period in self.periods():
            if not (days := [day for day in period if self.covers(day) and day <= through]):
                continue
            if self.kind == "usage":
                units = sum(self.usage[day] for day in days)
                exact = sum(self.price[day] * self.usage[day] * graduated(units) / units for day in days if units)
            else:
                exact = sum(self.price[day] * self.quantity[day] / len(period) for day in days)
            terms = [(self.price[day], self.quantity[day]) for day in days]
            found[days[0]] = exact, 1 + sum(a != b for a, b in pairwise(terms))
        return found
