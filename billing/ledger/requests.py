"""The life of a change request up to its application: draft, ready, approved or rejected."""

from collections.abc import Sequence
from datetime import date
from typing import Any

from django.db import transaction

from billing.calc.errors import RuleError
from billing.ledger.books import load_books, lock_contracts
from billing.ledger.events import Actor, record
from billing.ledger.history import kept_policies
from billing.ledger.proposals import Proposals, effect_of, lines_of_requests
from billing.models import ChangeLine, ChangeRequest

Status = ChangeRequest.Status


def save_ready(requests: Sequence[tuple[ChangeRequest, Sequence[ChangeLine]]], actor: Actor) -> None:
    """Save new requests, which Proposals has passed, as ready. Their contracts must be locked."""
    for request, rows in requests:
        request.status, request.prepared_by, request.created_run = Status.READY, actor.name, actor.run_id
        for row in rows:
            row.request = request
    ChangeRequest.objects.bulk_create(request for request, _ in requests)
    ChangeLine.objects.bulk_create(row for _, rows in requests for row in rows)
    record(actor, [(request.contract_id, f"{request} made ready") for request, _ in requests])


def expected_effect(request: ChangeRequest, day: date) -> dict[str, Any]:
    """Before and after, were it applied on this day. Raises RuleError if it could not be."""
    book = load_books([request.contract_id])[request.contract_id]
    rows = lines_of_requests([request])[request.pk]
    outcome = Proposals([book.id], rows, day).outcome(book, request.end_date, rows)
    return effect_of(book, outcome, kept_policies([*book.lines, *outcome.lines]))


def lock_request(request: ChangeRequest, *allowed: str) -> None:
    """Lock a request, by its contract, and read it again. Refuses unless it has one of these statuses."""
    lock_contracts([request.contract_id])
    request.refresh_from_db()
    if request.status not in allowed:
        raise RuleError(f"{request} is {request.status}, and this needs it to be {' or '.join(allowed)}.")


def _move(request: ChangeRequest, actor: Actor, what: str, **values: str) -> None:
    for name, value in values.items():
        setattr(request, name, value)
    request.save(update_fields=values)
    record(actor, [(request.contract_id, f"{request} {what}")])


@transaction.atomic
def mark_ready(request: ChangeRequest, *, day: date, actor: Actor) -> None:
    lock_request(request, Status.DRAFT)
    expected_effect(request, day)
    _move(request, actor, "made ready", status=Status.READY, prepared_by=actor.name)


@transaction.atomic
def return_to_draft(request: ChangeRequest, *, actor: Actor) -> None:
    """Only a draft can be edited, so an approval never outlives an edit."""
    lock_request(request, Status.READY)
    _move(request, actor, "returned to draft", status=Status.DRAFT, approved_by="")


@transaction.atomic
def approve(request: ChangeRequest, *, actor: Actor) -> None:
    lock_request(request, Status.READY)
    if request.approved_by:
        raise RuleError(f"{request.approved_by} has already approved this request.")
    if not actor.name or actor.name == request.prepared_by:
        raise RuleError("A second user must approve this request: you prepared it.")
    _move(request, actor, "approved", approved_by=actor.name)


@transaction.atomic
def reject(request: ChangeRequest, *, actor: Actor) -> None:
    lock_request(request, *ChangeRequest.OPEN)
    _move(request, actor, "rejected", status=Status.REJECTED)
