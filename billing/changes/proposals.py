"""What change requests would do to their contracts. Nothing here writes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from decimal import Decimal
from typing import Any

from billing.calc.changes import Change, Outcome, changed, price_fields
from billing.calc.errors import RuleError
from billing.calc.lines import Line, check_lines, span
from billing.calc.money import ONE, ZERO, plain
from billing.calc.periods import periods_starting
from billing.calc.terms import DAY, add_months
from billing.calc.valuation import KeptPolicies, amounts, monthly_recurring_revenue, total_contract_value
from billing.catalogue.structures import load_structures
from billing.catalogue.tax_table import known_tax_codes
from billing.contracts.loading import line_of
from billing.db.contracts import LoadedContract
from billing.models import ChangeLine, ChangeRequest, Contract, ContractLine
from billing.models.contracts import LineTerms

_CHANGEABLE = ("end_date", "quantity", "unit_price", "pricing_id", "discount_percent")


def lines_of_requests(requests: Iterable[ChangeRequest]) -> dict[int, list[ChangeLine]]:
    by_request = defaultdict(list)
    rows = ChangeLine.objects.filter(request__in=[request.pk for request in requests])
    for row in rows.select_related("product").order_by("id"):
        by_request[row.request_id].append(row)
    return by_request


def _added_line(row: ChangeLine, number: int, day: date) -> ContractLine:
    assert row.product
    return ContractLine(
        number=number,
        product=row.product,
        start_date=row.effective_date or day,
        end_date=row.end_date,
        quantity=ONE if row.quantity is None else row.quantity,
        unit_price=row.unit_price,
        discount_percent=row.discount_percent or ZERO,
        tax_codes=row.tax_codes,
        **{field.name: getattr(row, field.name) for field in LineTerms._meta.fields},
    )


def check_takes_requests(contract: LoadedContract | Contract) -> None:
    if contract.status == Contract.Status.DRAFT:
        raise RuleError(f"{contract.reference} is a draft. Edit it directly: it needs no change request.")


def check_rows(rows: Sequence[ChangeLine]) -> None:
    """What is wrong with a request whatever its contract says. The part at fault is a position in `rows`."""
    days: set[tuple[int | None, date | None]] = set()
    ends: dict[int | None, date] = {}
    for position, row in enumerate(rows):
        if row.unit_price is not None and row.pricing_id:
            raise RuleError("Give a unit price or a pricing structure, not both.", "pricing", position)
        if not row.line_id:
            continue
        if not row.tax_codes and all(getattr(row, name) is None for name in _CHANGEABLE):
            raise RuleError(
                "This changes nothing. Give an end date, a quantity, a price, a discount or a tax code.", part=position
            )
        if (row.line_id, row.effective_date) in days:
            raise RuleError(
                "This line is already changed from the same date. Give both changes together.", "line", position
            )
        if row.end_date and ends.setdefault(row.line_id, row.end_date) != row.end_date:
            raise RuleError(f"This line is already given the end date {ends[row.line_id]}.", "end_date", position)
        days.add((row.line_id, row.effective_date))


class Proposals:
    """Judges requests, saved or not, for a set of contracts. `day` stands in for an empty effective date."""

    def __init__(self, contract_ids: Iterable[int], rows: Iterable[ChangeLine], day: date) -> None:
        self.day = day
        self._structures = load_structures(row.pricing_id for row in rows)
        self._tax_codes = known_tax_codes()
        renewals = Contract.objects.filter(renews__in=list(contract_ids))
        self._renewals_with_usage = set(renewals.filter(status="draft", lines__usage__isnull=False).distinct())
        self.renewals: Mapping[int | None, Contract] = {renewal.renews_id: renewal for renewal in renewals}

    def outcome(self, contract: LoadedContract, contract_end: date | None, rows: Sequence[ChangeLine]) -> Outcome:
        """Raises RuleError if the request could not be applied."""
        check_takes_requests(contract)
        check_rows(rows)
        if any(row.line_id and row.tax_codes and (row.effective_date or self.day) > self.day for row in rows):
            raise RuleError("A new tax code applies at once, so it cannot be dated ahead. Ask for it on that day.")
        changes = [
            Change(
                row.line_id,
                row.effective_date or self.day,
                price_fields(row.quantity, row.unit_price, self._structures.get(row.pricing_id), row.discount_percent),
                row.end_date,
                tuple(row.tax_codes),
            )
            for row in rows
            if row.line_id
        ]
        added = [
            line_of(_added_line(row, number, self.day), contract.currency, self._structures.get(row.pricing_id))
            for number, row in enumerate((row for row in rows if not row.line_id), contract.lines[-1].number + 1)
        ]
        outcome = changed(contract.lines, changes, added, contract_end)
        touched = [line for line in outcome.lines if line.number in outcome.first_day]
        check_lines((line for line in touched if line.id), contract.currency, self._tax_codes, may_be_cancelled=True)
        check_lines((line for line in touched if not line.id), contract.currency, self._tax_codes)
        renewal, end = self.renewals.get(contract.id), span(outcome.lines)[1] or date.max
        if renewal and renewal.start_date and end > (contract.end or date.max) and end >= renewal.start_date:
            raise RuleError(
                f"This would overlap the renewal {renewal.reference}, which starts on {renewal.start_date}. "
                "Change the renewal instead, or delete it if it is a draft."
            )
        if renewal in self._renewals_with_usage and end < (contract.end or date.max):
            raise RuleError(
                f"Ending early would withdraw the draft renewal {renewal}, which has usage. Activate that first."
            )
        return outcome


def effect_of(contract: LoadedContract, outcome: Outcome, kept: KeptPolicies) -> dict[str, Any]:
    """The touched lines and the money, before and after, as text that JSON can hold.

    `year` is what the periods of the twelve months from the first change are worth, usage aside.
    MRR is as of the last day on which something starts to differ.
    """
    first, last = min(outcome.first_day.values()), max(outcome.first_day.values())
    places = contract.lines[0].places

    def money(amount: Decimal | None) -> str | None:
        return None if amount is None else plain(amount, places)

    def side(lines: Sequence[Line]) -> dict[str, Any]:
        year = ZERO
        for line in lines:
            if not line.metered and (current := line.timeline.nearest(first)) and current.end >= first:
                periods = periods_starting(line.timeline, current.start, add_months(current.start, 12) - DAY)
                year += sum(amounts(line, periods, kept))
        return {
            "end_date": (end := span(lines)[1]) and end.isoformat(),
            "tcv": money(total_contract_value(lines, kept)),
            "mrr": money(monthly_recurring_revenue(lines, last)[0]),
            "year": money(year),
            "lines": [_described(line) for line in lines if line.number in outcome.first_day],
        }

    return {"from": first.isoformat(), "before": side(contract.lines), "after": side(outcome.lines)}


def _described(line: Line) -> dict[str, Any]:
    return {
        "number": line.number,
        "description": line.description,
        "end_date": line.end and line.end.isoformat(),
        "tax_codes": line.tax_codes,
        "prices": [
            {
                "from": starts.isoformat(),
                "quantity": None if line.metered else plain(price.quantity),
                "unit_price": None if price.unit_price is None else plain(price.unit_price, line.places),
                "pricing": price.structure and price.structure.reference,
                "discount_percent": plain(price.discount_percent),
            }
            for _, starts, price in line.versions
        ],
    }
