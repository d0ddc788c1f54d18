"""Billing is a difference: what a period is worth, less what has been billed for it.

January is billed at 100.00, and the price then rises to 110.00 from the 17th. The month now has two parts:

    version   days     worth   billed   entry
    1         1 - 16   51.61   100.00   a credit of 48.39, which reverses the charge and frees days 17 - 31
    2         17 - 31  53.23     0.00   a charge of 53.23

Once both entries exist, each part is billed what it is worth, and the difference is empty.
"""

from collections.abc import Iterator, Sequence
from datetime import date
from decimal import Decimal
from itertools import count

from billing.calc.entries import Entry, History, Kind, days_covered, kept_policy, net_left, reversal
from billing.calc.lines import Line
from billing.calc.money import ZERO
from billing.calc.periods import Period
from billing.calc.terms import days_in
from billing.calc.valuation import Part, UsageByDay, fixed_parts, usage_parts
from billing.calc.workings import Working


class WaitsForDraft(Exception):
    """The difference depends on whether a draft will be completed or discarded."""


def difference(line: Line, period: Period | None, history: History, usage: UsageByDay = ()) -> list[Entry]:
    """The entries that would settle a period. `period` is None if the line has since ended before it."""
    if not history:
        return _first_charges(line, period, usage) if period else []
    if any(entry.kind == Kind.REBILL and not entry.complete for entry in history):
        raise WaitsForDraft
    closed, still_open = _split_at_closing(history)
    policy = kept_policy(history) or line.proration
    if period is None or (closed and not line.metered):
        parts = []
    elif line.metered:
        parts = _open_usage(line, period, usage, closed)
    else:
        parts = fixed_parts(line, period, policy)
    if len(history) == len(parts) == 1 and (history[0].version, history[0].net) == (parts[0].version, parts[0].amount):
        return []  # as most billed periods are, which `verify` goes through by the million
    return _Settlement(line, still_open, parts, policy, period, history[-1].sequence).entries()


def _first_charges(line: Line, period: Period, usage: UsageByDay) -> list[Entry]:
    if line.metered:
        parts = [part for part in usage_parts(line, period, usage) if part.amount]
    else:
        parts = fixed_parts(line, period, line.proration)
    return [_charge(line, period, number, part, line.proration) for number, part in enumerate(parts, 1)]


def _charge(line: Line, period: Period, sequence: int, part: Part, policy: str) -> Entry:
    version, start, end, quantity, unit_price, amount, working = part
    return Entry(
        line.id,
        period.start,
        sequence,
        version,
        "charge",
        start,
        end,
        days_in(start, end),
        quantity,
        unit_price,
        amount,
        policy,
        line.product,
        line.description,
        working,
        period.end,
    )


def _split_at_closing(history: History) -> tuple[History, History]:
    """The entries up to the one that gave the whole period away, if any did, and those after it.

    A period is given away when a user credits all that was billed for it, for good. It is then not billed again.
    That is not so if a change had already freed some of its days: those are still to be billed at the new terms.
    """
    net, days, most_days, closed = ZERO, 0, 0, 0
    for position, entry in enumerate(history, 1):
        net, days = net + entry.net, days + entry.days
        most_days = max(most_days, days)
        if entry.kind == Kind.CONCESSION and not net and days == most_days:
            closed = position
    return history[:closed], history[closed:]


def _counted(history: History, version: int | None = None) -> list[Entry]:
    """Concessions stay out of the difference, which is why they are never clawed back."""
    return [entry for entry in history if entry.kind != Kind.CONCESSION and version in (None, entry.version)]


def _quantity(entries: Sequence[Entry]) -> Decimal:
    return sum((entry.quantity for entry in entries), ZERO)


def _open_usage(line: Line, period: Period, usage: UsageByDay, closed: History) -> list[Part]:
    if not closed:
        return usage_parts(line, period, usage)
    return [
        part._replace(quantity=part.quantity - _quantity(_counted(closed, part.version)))
        for part in usage_parts(line, period, usage, settled=_quantity(_counted(closed)))
    ]


def _within(wanted: Decimal, available: Decimal) -> Decimal:
    """As much of `wanted` as `available` cancels; nothing if they have the same sign."""
    return min(abs(wanted), abs(available)).copy_sign(wanted) if wanted * available < 0 else ZERO


def _kept(billed: Decimal, part: Part | None) -> Working:
    if part is None:
        return Working("nothing_kept", billed=billed)
    return Working("part_kept", billed=billed, amount=part.amount, of=part.working)


class _Settlement:
    """Compares a billed period with its worth, version by version."""

    def __init__(
        self, line: Line, history: History, parts: list[Part], policy: str, period: Period | None, last_sequence: int
    ) -> None:
        self.line, self.policy, self.period = line, policy, period
        self.history = list(history)  # grows by each credit, so that no entry is reversed beyond what is left
        self.parts = {part.version: part for part in parts}
        self.sequences: Iterator[int] = count(last_sequence + 1)

    def entries(self) -> list[Entry]:
        known, to_charge, conceded = len(self.history), {}, ZERO
        for version in sorted({entry.version for entry in self.history} | self.parts.keys()):
            part, billed = self.parts.get(version), self._billed(version)
            due = (part.amount if part else ZERO) - billed
            take_back = _within(due, billed)
            if take_back:
                conceded += self._credit(take_back, version, _kept(billed, part))
            if part:
                to_charge[version] = due - take_back
        # What could not be credited was conceded earlier. The customer keeps that against the period's other terms.
        charges = []
        for version, due in to_charge.items():
            allowed = _within(conceded, due)
            conceded -= allowed
            if due + allowed or (not allowed and self._is_free_and_unbilled(version)):
                charges.append(self._further_charge(self.parts[version], due + allowed, allowed))
        if conceded:
            self._credit(conceded, None, Working("rest_of_concession"))
        return self.history[known:] + charges

    def _billed(self, version: int) -> Decimal:
        return sum((entry.net for entry in _counted(self.history, version)), ZERO)

    def _charges(self, version: int | None) -> list[Entry]:
        return [entry for entry in _counted(self.history, version) if entry.kind == Kind.CHARGE]

    def _is_free_and_unbilled(self, version: int) -> bool:
        """A period worth nothing still gets its line, unless it is usage."""
        is_free = not self.line.metered and not self.parts[version].amount
        return is_free and not self._days_billed(version)

    def _days_billed(self, version: int, apart_from: Entry | None = None) -> set[int]:
        charges = (charge for charge in self._charges(version) if charge is not apart_from)
        return {day for charge in charges for day in days_covered(charge, self.history)}

    def _new_units(self, version: int) -> Decimal:
        part = self.parts.get(version)
        return (part.quantity if part else ZERO) - _quantity(_counted(self.history, version))

    def _credit(self, amount: Decimal, version: int | None, working: Working) -> Decimal:
        """Reverse the latest charges first. Returns what they had too little left for."""
        for charge in reversed(self._charges(version)):
            if net := _within(amount, net_left(charge, self.history)):
                if not charge.complete:
                    raise WaitsForDraft
                part = self.parts.get(charge.version)
                last_kept = part.end.toordinal() if part else 0
                twice = self._days_billed(charge.version, apart_from=charge)
                released = [day for day in days_covered(charge, self.history) if day > last_kept or day in twice]
                credit = reversal(
                    charge,
                    sequence=next(self.sequences),
                    kind=Kind.CREDIT,
                    net=net,
                    quantity=self._new_units(charge.version) if self.line.metered else -charge.quantity,
                    days=-len(released),
                    working=working,
                )
                if released:
                    credit.start, credit.end = date.fromordinal(released[0]), date.fromordinal(released[-1])
                self.history.append(credit)
                amount -= net
        return amount

    def _further_charge(self, part: Part, amount: Decimal, allowed: Decimal) -> Entry:
        assert self.period
        charge = _charge(self.line, self.period, next(self.sequences), part, self.policy)
        charge.net = amount
        if self.line.metered:
            charge.quantity = self._new_units(part.version)
        covered = self._days_billed(part.version)
        new_days = [day for day in range(part.start.toordinal(), part.end.toordinal() + 1) if day not in covered]
        charge.days = len(new_days)
        if new_days:
            charge.start, charge.end = date.fromordinal(new_days[0]), date.fromordinal(new_days[-1])
        # Time that is billed again keeps the tax date that it first had.
        earlier = (old for old in self._charges(None) if old.start <= charge.end and charge.start <= old.end)
        charge.tax_date = next((old.tax_date for old in earlier), charge.tax_date)
        billed = self._billed(part.version)
        paid = sum((entry.net for entry in self.history if entry.version == part.version), ZERO)
        if paid:
            charge.working = Working("less_billed", of=charge.working, amount=paid)
        if credited := billed - paid - allowed:
            charge.working = Working("less_credited", of=charge.working, amount=credited)
        return charge
