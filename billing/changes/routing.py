"""A change that is sent under any reference of a subscription reaches the term that holds its date."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from billing.calc.errors import RuleError
from billing.calc.terms import DAY
from billing.changes.judging import check_takes_requests
from billing.contracts.subscriptions import Terms
from billing.db.contracts import LoadedContract
from billing.models.changes import ChangeLine, ChangeRequest


class GivenRequest(NamedTuple):
    request: ChangeRequest
    rows: Sequence[ChangeLine]  # all that it is to have
    numbers: Sequence[int | None]  # of the line that each row changes; None where it adds one


def term_on(terms: Terms, day: date, number: int | None = None) -> LoadedContract | None:
    """The last that has begun by the day, or whose line of this number has; else the first. Never a draft."""
    found = None
    for term in (term for term in terms if not term.is_draft):
        line = term.line(number) if number else None
        if number and not line:
            continue
        if not found or (line.start <= day and not line.cancelled if line else (term.start or day) <= day):
            found = term
    return found


def route(given: GivenRequest, named: LoadedContract, terms: Terms, day: date) -> LoadedContract:
    """Point the request and its rows at the earliest term that they touch. That passes the rest on."""
    request, rows, numbers = given
    if not (active := [term for term in terms if not term.is_draft]):
        check_takes_requests(named)
    touched = [
        term_on(terms, row.effective_date or row.end_date or day, number)
        for row, number in zip(rows, numbers, strict=True)
    ]
    if request.account_id or request.purchase_order:
        touched.append(term_on(terms, request.effective_date or day))
    if end := request.end_date:
        if named.is_draft and (active[-1].end or end) < end != named.end:
            check_takes_requests(named)
        # The day before a renewal's start cancels that renewal, and is no notice on the term before.
        is_cancelled = named in active and end + DAY == named.start
        touched.append(
            named if is_cancelled else next((term for term in active if end <= (term.end or end)), active[-1])
        )
    term = min(filter(None, touched), key=active.index, default=named if named in active else active[-1])
    for position, (row, number) in enumerate(zip(rows, numbers, strict=True)):
        line = term.line(number) if number else None
        if number and not line:
            raise RuleError(f"{term.reference} has no line {number}.", "line", position)
        row.line_id = line.id if line else None
    request.contract_id = term.id
    return term
