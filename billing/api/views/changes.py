"""Change requests."""

from datetime import datetime
from typing import Annotated, Any

from django.db import transaction
from django.http import HttpResponse
from django.urls import reverse
from django.utils import timezone
from ninja import Body, Query
from pydantic import AwareDatetime, BaseModel, Field

from billing.api import references
from billing.api.bodies import Flag, Text, body, cells, many, optional
from billing.api.endpoints import Endpoints, Request
from billing.api.paging import Paging, given, page
from billing.api.problems import Problem, status_of
from billing.api.replies import not_found, page_of, record, reply, schema
from billing.api.writing import Given, at, write
from billing.changes.applying import expected_effect
from billing.changes.workflow import APPROVE, REJECT, Step, take_step
from billing.contracts.subscriptions import term_ids
from billing.exports.resources import CHANGES, CONTRACTS, OF_THE_REQUEST
from billing.exports.shapes import Json, Shape
from billing.history.permissions import permission
from billing.imports.importers.changes import Changes
from billing.models import ChangeRequest
from billing.models.changes import ChangeStatus

endpoints = Endpoints("Changes")

ChangeValues: Any = body("ChangeValues", cells(each for each in Changes.columns if each.name not in OF_THE_REQUEST))
RequestValues: Any = body(
    "RequestValues",
    cells(Changes.columns) | {"lines": optional(many(ChangeValues)), "preview": optional(Flag)},
    {"contract": "C-1", "line": 1, "quantity": "5", "effective_date": "2026-03-01", "preview": True},
)
OUTCOME = Shape("ChangeOutcome", {"request": schema(CHANGES.shape) | None, "effect": dict[str, Any] | None})


class ChangeFilter(Paging):
    contract: Text | None = None
    status: ChangeStatus | None = None


class Seen(BaseModel):
    ready_at: Annotated[
        AwareDatetime | None, Field(description="As you read it. A request that has been edited since is refused.")
    ] = None


@endpoints.post("changes", needs=[permission("add", ChangeRequest)], replies={200: OUTCOME, 201: OUTCOME})
def request_change(request: Request, values: Body[RequestValues]) -> HttpResponse:
    """Makes a ready request of one change, or of those in `lines`. It waits for the process `apply_change_requests`.

    With `preview`, nothing is stored, and `effect` says in money what applying it today would do. A repeat of the
    latest request gives that one, and a contract that is already as asked gives null.
    """
    with transaction.atomic():
        importer = write(Changes, _rows(values), request.auth)
        made = _latest(values["contract"]) if importer.summary.written or importer.repeats else None
        if values.get("preview"):
            is_open = made and made.status in ChangeRequest.OPEN
            effect = expected_effect(made, timezone.localdate()) if made and is_open else None
            transaction.set_rollback(True)
            return reply({"request": None, "effect": effect})
    outcome = {"request": made and record(CHANGES, made.pk), "effect": None}
    if made and importer.summary.written:
        return reply(outcome, 201, location=reverse("api:get_change", args=[made.pk]))
    return reply(outcome)


def _rows(values: Json) -> list[Given]:
    """The body is itself a row of a changes file, and `lines` are further rows that share its day."""
    own = {name: value for name, value in values.items() if name not in ("lines", "preview")}
    shared = {name: own[name] for name in (*OF_THE_REQUEST, "effective_date") if name in own}
    lines = [
        Given(shared | line, at("lines", index, but=OF_THE_REQUEST))
        for index, line in enumerate(values.get("lines", ()))
    ]
    defaults = {column.name: column.default for column in Changes.columns}
    says_more = any(value != defaults[name] for name, value in own.items() if name not in shared)
    rows = [*lines, Given(own, at())] if says_more or not lines else lines
    present = {name: defaults[name] for row in rows for name in row.cells}
    return [row._replace(cells=present | dict(row.cells)) for row in rows]


def _latest(reference: str) -> ChangeRequest:
    key = references.find(CONTRACTS, reference)
    requests = ChangeRequest.objects.filter(contract__in=term_ids([key])[key])
    return requests.exclude(status=ChangeRequest.Status.REJECTED).latest("pk")


@endpoints.get("changes", needs=[CHANGES.permission], replies={200: page_of(CHANGES.shape)})
def list_changes(request: Request, query: Query[ChangeFilter]) -> HttpResponse:
    filters = given(status=query.status, contract=references.filter_by(CONTRACTS, query.contract))
    return page(CHANGES, ChangeRequest.objects.filter(**filters), query)


def _found(key: int) -> int:
    if not ChangeRequest.objects.filter(pk=key).exists():
        raise not_found(CHANGES, key)
    return key


@endpoints.get("changes/{int:id}", needs=[CHANGES.permission], replies={200: CHANGES.shape}, url_name="get_change")
def get_change(request: Request, id: int) -> HttpResponse:
    return reply(record(CHANGES, _found(id)))


@endpoints.post("changes/{int:id}/approve", needs=[CHANGES.permission], replies={200: CHANGES.shape})
def approve_change(request: Request, id: int, query: Query[Seen]) -> HttpResponse:
    """Refused if this token, its maker or another of their tokens had a hand in the request."""
    return _take(APPROVE, id, request, query.ready_at)


@endpoints.post("changes/{int:id}/reject", needs=[CHANGES.permission], replies={200: CHANGES.shape})
def reject_change(request: Request, id: int) -> HttpResponse:
    """Ends a request that has not been applied, so that its contract can take another."""
    return _take(REJECT, id, request)


def _take(step: Step, key: int, request: Request, seen_at: datetime | None = None) -> HttpResponse:
    if not step.is_open_to(request.auth):
        raise Problem(403, f"A request cannot be {step.done} by the token {request.auth.name}.")
    result = take_step(step, [_found(key)], day=timezone.localdate(), actor=request.auth, seen_at=seen_at)
    for _, error in result.refused:
        raise Problem(403 if status_of(error) == 403 else 409, str(error))
    return reply(record(CHANGES, key))
