"""Revenue is a difference too: a month recognises what is earned by its end, less what earlier closes recognised."""

from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from billing.calc.earning import Earning, Facts, billed_elsewhere
from billing.calc.lines import Line
from billing.calc.money import ZERO
from billing.calc.months import month_end

MONTHS_AHEAD = 12


class Standing(NamedTuple):
    """Where a close leaves a line, and the next takes it up."""

    line_id: int
    product_id: int
    balance: Decimal  # billed less earned
    brought_in: Decimal  # by this close
    earned: Decimal
    final: Decimal  # as Earning has these two
    since: date
    last_document: int  # no entry on this or an earlier one is still to be counted


class Billed(NamedTuple):
    """A line's entries that no close has counted, up to the month's end."""

    earlier: Decimal  # which only a company's first close finds
    this_month: Decimal
    last_document: int


@dataclass(slots=True)
class Recognition:
    """A contract's month."""

    billed: Decimal = ZERO
    brought_in: Decimal = ZERO
    recognised: Decimal = ZERO
    balance: Decimal = ZERO  # deferred revenue or, if negative, accrued
    standings: list[Standing] = field(default_factory=list)
    earnings: list[Earning | None] = field(default_factory=list)  # None for usage, which cannot be foreseen

    def add(self, line: Line, day: date, facts: Facts, before: Standing, billed: Billed) -> None:
        earning = Earning(line, facts, before.final, before.since)
        earned = earning.by(day)
        recognised = earned - before.earned
        balance = before.balance + billed.this_month - recognised
        self.billed += billed.this_month
        self.brought_in += before.brought_in
        self.recognised += recognised
        self.balance += balance
        progress = (earned, earning.final, earning.since, billed.last_document)
        self.standings.append(Standing(line.id, line.product_id, balance, before.brought_in, *progress))
        self.earnings.append(None if line.metered else earning)

    @property
    def goes_on(self) -> bool:
        """Whether the next close must look at it, even if the contract has ended."""
        return any(each.balance or each.earned != each.final for each in self.standings)

    def to_earn(self, day: date) -> list[Decimal]:
        """How much of a deferred balance each of the next months will earn. The rest comes later, or is credited."""
        if self.balance <= 0:
            return []
        deferring = [pair for pair in zip(self.earnings, self.standings, strict=True) if pair[1].balance > 0]
        months, so_far = [], ZERO
        for later in range(1, MONTHS_AHEAD + 1):
            then, earned = month_end(day, later), ZERO
            for earning, standing in deferring:
                earned += min(earning.by(then) - standing.earned, standing.balance) if earning else 0
            earned = max(min(earned, self.balance), so_far)
            months.append(earned - so_far)
            if (so_far := earned) == self.balance:
                break
        return months


def opening(line: Line, eve: date, billed: Billed, facts_then: Facts | None) -> Standing:
    """Where a line stands on the eve of its first closed month. `facts_then` are given at a company's first close.

    That close leaves out all that was earned before. A later one leaves out only what another system billed.
    """
    elsewhere, earned_elsewhere = billed_elsewhere(line, eve)
    earned = Earning(line, facts_then).by(eve) if facts_then and line.start <= eve else earned_elsewhere
    balance = elsewhere + billed.earlier - earned
    return Standing(line.id, line.product_id, balance, elsewhere - earned_elsewhere, earned, ZERO, date.min, 0)
