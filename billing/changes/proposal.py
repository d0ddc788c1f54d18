"""One change request, carried out on a plan."""

from bisect import bisect_left
from datetime import date
from typing import Any

from billing.calc.changes import (
    Bounds,
    Change,
    changes_term,
    fitted,
    with_ends,
    with_new_term,
    with_price,
    without_refund,
)
from billing.calc.errors import RuleError
from billing.calc.following import Amendment
from billing.calc.lines import Line, span
from billing.calc.money import ONE, PRICE_PLACES, ZERO
from billing.calc.prices import price_fields
from billing.calc.pricing import Structure
from billing.calc.renewal import renewing, service_end
from billing.calc.terms import DAY
from billing.catalogue.default_tax import default_tax_codes
from billing.changes.plan import Plan
from billing.changes.renewing import orders_from
from billing.changes.transfers import transfer
from billing.contracts.billed import load_histories
from billing.contracts.loading import line_of
from billing.db.contracts import LoadedContract
from billing.models import ChangeLine, ChangeRequest, ContractLine
from billing.models.contracts import LineTerms

NO_PURCHASE_ORDER = "-"


def places_for(rounding: str, line: Line) -> int:
    return {"currency": line.places, "whole": 0}.get(rounding, PRICE_PLACES)


class Proposal:
    """One request, in the rules' terms. What is dated after a term's end is handed on to the next."""

    def __init__(self, request: ChangeRequest, day: date) -> None:
        self.request, self.day = request, day
        self.asked_on = request.asked_on or day
        self.changes: list[Change] = []
        self.added: list[Line] = []

    def _effective(self, effective_date: date | None, end_date: date | None = None) -> date:
        # A routine that is catching up applies it on a day that was over before anyone asked.
        return effective_date or (self.day if end_date else max(self.day, self.asked_on))

    def change(self, row: ChangeLine, number: int, structure: Structure | None) -> None:
        if row.tax_codes and (row.effective_date or self.day) > max(self.day, self.asked_on):
            raise RuleError("A new tax code applies at once, so it cannot be dated ahead. Ask for it on that day.")
        price = price_fields(row.quantity, row.unit_price, structure, row.discount_percent)
        effective = self._effective(row.effective_date, row.end_date)
        self.changes.append(
            Change(
                number,
                effective,
                price,
                row.end_date,
                tuple(row.tax_codes),
                row.billing_term,
                row.discount_until,
                row.renew,
            )
        )

    def add(self, row: ChangeLine, currency: str, structure: Structure | None) -> None:
        assert row.product
        model = ContractLine(
            number=0,
            product=row.product,
            start_date=self._effective(row.effective_date, row.end_date),
            end_date=row.end_date,
            quantity=ONE if row.quantity is None else row.quantity,
            unit_price=row.unit_price,
            discount_percent=row.discount_percent or ZERO,
            tax_codes=row.tax_codes,
            **{field.name: getattr(row, field.name) for field in LineTerms._meta.fields},
        )
        self.added.append(line_of(model, currency, structure))

    def carry_out(self, plan: Plan) -> None:
        request, first, before = self.request, plan.first, plan.first.copy()
        notice_at = self._notice_at(plan)
        contract_end = None if notice_at else request.end_date
        self.changes.sort(key=lambda change: change.effective)
        self._set_at_once(first, contract_end)
        self._change_term(plan, 0, Bounds.of(before.lines, first.lines, contract_end=contract_end))
        if not request.refund:
            self._keep_what_was_billed(first, before)
        if notice_at is not None:
            plan.give_notice(min(self.day, self.asked_on), accept_late=request.accept_late_notice, position=notice_at)
        elif last_day := _leaves_on(before, first, request.end_date):
            plan.end_for_good(last_day)
        self._change_later_terms(plan)
        if request.account_id:
            if not request.refund:
                raise RuleError("A new account is billed from that day, so the present one must be refunded.", "refund")
            order = "" if request.purchase_order == NO_PURCHASE_ORDER else request.purchase_order
            transfer(plan, request.account_id, self._effective(request.effective_date), order)

    def _notice_at(self, plan: Plan) -> int | None:
        """The present end date gives notice. Returns the position of the term that ends then."""
        if not (end := self.request.end_date) or self.request.account_id or self.request.purchase_order:
            return None
        ends = ((term.end, service_end(term.lines)) for term in (change.after for change in plan.changes))
        return next((position for position, both in enumerate(ends) if end in both), None)

    def _set_at_once(self, term: LoadedContract, contract_end: date | None) -> None:
        """Ends, tax codes and the purchase order. Later terms get these by following."""
        term.lines = with_ends(
            term.lines, {change.number: change.end for change in self.changes if change.end}, contract_end
        )
        for change in self.changes:
            values: dict[str, Any] = {"tax_codes": change.tax_codes or None, "renew": change.renew}
            if given := {name: value for name, value in values.items() if value is not None}:
                _put(term, _line(term, change).but(**given))
        if (order := self.request.purchase_order) and not self.request.account_id:
            order, since = "" if order == NO_PURCHASE_ORDER else order, self.request.effective_date
            if since and since > self.day:
                term.purchase_order = term.purchase_order_on(self.day)
                term.next_purchase_order, term.next_purchase_order_from = order, since
            else:
                term.purchase_order, term.next_purchase_order, term.next_purchase_order_from = (
                    order,
                    *orders_from(term, self.day)[1:],
                )

    def _change_term(self, plan: Plan, position: int, bounds: Bounds) -> None:
        term, changes, added = plan.changes[position].after, self.changes, self.added
        self.changes, self.added, goes_on = [], [], plan.goes_on(position)
        going_on = {line.number for line in renewing(term.lines)} if goes_on else set()
        going_on |= {line.number for change in plan.changes[position + 1 :] for line in change.after.lines}
        for change in (change for change in changes if change.price or change.discount_until or change.billing_term):
            line = _line(term, change)
            is_later = change.effective > (line.last_day or date.max) and line.number in going_on
            if not changes_term(line, change):
                _put(term, with_price(line, change, goes_on=line.number in going_on))
            elif not is_later:
                for each in with_new_term(line, change, plan.line_numbers):
                    _put(term, each)
            # Following would pass over a price that the renewal has of its own. An amendment moves that instead.
            if is_later and self.request.percent is None:
                self.changes.append(change)
        for line in added:
            if goes_on and not bounds.holds(line):
                self.added.append(line)
            else:
                _put(term, _taxed(fitted(line, term.lines, bounds).but(number=next(plan.line_numbers)), term))

    def _change_later_terms(self, plan: Plan) -> None:
        request, position, amendment = self.request, 0, None
        if request.percent is not None and request.effective_date:
            amendment = Amendment(
                request.effective_date, request.percent, places_for(request.rounding, plan.first.lines[0])
            )
        while True:
            term, position = plan.changes[position].after, position + 1
            needs_a_term = self.added or any(changes_term(_line(term, change), change) for change in self.changes)
            if position == len(plan.changes) and needs_a_term and plan.goes_on(position - 1):
                plan.draft_renewal()
            if position == len(plan.changes) or plan.changes[position].is_withdrawn:
                if needs_a_term:
                    raise RuleError(
                        f"Part of the request is dated after {term.reference} ends, and nothing follows that."
                    )
                return
            plan.follow(position, amendment)
            term = plan.changes[position].after
            self.changes = [
                change for change in self.changes if (line := term.line(change.number)) and not line.cancelled
            ]
            self._change_term(plan, position, Bounds.of(term.lines))

    def _keep_what_was_billed(self, term: LoadedContract, before: LoadedContract) -> None:
        histories = load_histories([(line.id, date.min, date.max) for line in before.lines])
        for old in before.lines:
            if line := term.line(old.number):
                _put(term, without_refund(line, old, histories.get(old.id, {})))


def _line(term: LoadedContract, change: Change) -> Line:
    line = term.line(change.number)
    assert line
    return line


def _put(term: LoadedContract, line: Line) -> None:
    position = bisect_left(term.lines, line.number, key=lambda each: each.number)
    term.lines[position : position + bool(term.line(line.number))] = [line]


def _taxed(line: Line, term: LoadedContract) -> Line:
    supply = (term.account_id, term.company_id, line.product_id)
    return line if line.tax_codes else line.but(tax_codes=default_tax_codes([supply])[supply])


def _leaves_on(before: LoadedContract, after: LoadedContract, end_date: date | None) -> date | None:
    """The customer's last day, if the request ends the contract early, as a whole or line by line."""
    if end_date:
        return end_date if end_date < (before.end or date.max) else None
    old, new = service_end(before.lines), service_end(after.lines)
    if not old or (new or date.min) >= old or any(line.renew and line.is_service for line in after.lines):
        return None
    return new or span(after.lines)[0] - DAY
