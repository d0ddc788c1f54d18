"""What change requests would do to their contracts. Nothing here writes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date

from billing.calc.errors import NothingToDo, RuleError
from billing.calc.lines import check_lines
from billing.catalogue.structures import load_structures
from billing.catalogue.tax_table import known_tax_codes
from billing.changes.plan import Plan
from billing.changes.proposal import Proposal
from billing.contracts.subscriptions import Terms
from billing.db.contracts import LoadedContract
from billing.models import ChangeLine, ChangeRequest, Contract
from billing.models.contracts import SALE

_CHANGEABLE = ("end_date", "quantity", "unit_price", "pricing_id", "discount_percent", "discount_until", "renew")


def lines_of_requests(requests: Iterable[ChangeRequest]) -> dict[int, list[ChangeLine]]:
    by_request = defaultdict(list)
    rows = ChangeLine.objects.filter(request__in=[request.pk for request in requests])
    for row in rows.select_related("product").order_by("id"):
        by_request[row.request_id].append(row)
    return by_request


def check_takes_requests(contract: LoadedContract | Contract) -> None:
    if contract.status == Contract.Status.DRAFT:
        raise RuleError(f"{contract.reference} is a draft. Edit it directly: it needs no change request.")
    if contract.status == SALE:
        raise RuleError(f"{contract.reference} is a one-off sale. Discard or credit its invoice instead.")


def check_rows(rows: Sequence[ChangeLine]) -> None:
    """What is wrong with a request whatever its contract says. The part at fault is a position in `rows`."""
    days: set[tuple[int | None, date | None]] = set()
    ends: dict[int | None, date] = {}
    for position, row in enumerate(rows):
        if row.unit_price is not None and row.pricing_id:
            raise RuleError("Give a unit price or a pricing structure, not both.", "pricing", position)
        if not row.line_id:
            continue
        if not row.tax_codes and not row.billing_term and all(getattr(row, name) is None for name in _CHANGEABLE):
            raise RuleError(
                "This changes nothing. Give an end date, a quantity, a price, a discount, a term or a tax code.",
                part=position,
            )
        if (row.line_id, row.effective_date) in days:
            raise RuleError(
                "This line is already changed from the same date. Give both changes together.", "line", position
            )
        if row.end_date and ends.setdefault(row.line_id, row.end_date) != row.end_date:
            raise RuleError(f"This line is already given the end date {ends[row.line_id]}.", "end_date", position)
        days.add((row.line_id, row.effective_date))


class Judge:
    """Plans requests, saved or not, as if they were applied on the day."""

    def __init__(self, rows: Iterable[ChangeLine], day: date) -> None:
        self.day = day
        self._structures = load_structures(row.pricing_id for row in rows)
        self._tax_codes = known_tax_codes()

    def plan(self, terms: Terms, contract: LoadedContract, request: ChangeRequest, rows: Sequence[ChangeLine]) -> Plan:
        """Raises RuleError if the request could not be applied."""
        check_takes_requests(contract)
        check_rows(rows)
        plan, proposal = Plan(terms, contract), Proposal(request, self.day)
        numbers = {line.id: line.number for line in contract.lines}
        for row in rows:
            structure = self._structures.get(row.pricing_id)
            if not row.line_id:
                proposal.add(row, contract.currency, structure)
            elif row.line_id in numbers:
                proposal.change(row, numbers[row.line_id], structure)
            else:
                raise RuleError("The request changes a line of another contract. Remove that.")
        proposal.carry_out(plan)
        plan.check_no_overlap()
        if not any(change.differs for change in plan.changes):
            raise NothingToDo("The request changes nothing. Edit it or reject it.")
        for change in plan.changes:
            for line in (line for line in change.after.lines if line.number in change.first_days):
                check_lines(
                    [line], contract.currency, self._tax_codes, may_be_cancelled=bool(line.id) or change.is_withdrawn
                )
        return plan
