"""Starting, watching, aborting and retrying runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal
from uuid import UUID

from django.http import HttpResponse
from django.urls import reverse
from ninja import Body, Query
from pydantic import BeforeValidator, Field, PlainValidator, WithJsonSchema

from background import business_dates, parameters, runs
from background.actors import Actor
from background.errors import Refused
from background.management.base import LARGEST_NUMBER
from background.models import Level, LogEntry, Run
from background.process import Mode, Process, get_public_process, permission_for, registry
from background.selection import Selection
from billing.api.bodies import Day, Flag, Text, body, many, optional, text
from billing.api.endpoints import Endpoints, Request, require
from billing.api.paging import Paging, given, page
from billing.api.problems import Problem
from billing.api.replies import not_found, page_of, record, reply
from billing.exports.resources import LOG, RUNS
from billing.exports.shapes import Json
from billing.history.permissions import permission
from billing.imports.faults import BadCell
from billing.processes.base import BillingProcess

endpoints = Endpoints("Runs")


def _as_typed(given: object) -> str | None:
    """As `--param` would have it."""
    if isinstance(given, list):
        return ",".join(map(text, given))
    if isinstance(given, float | dict):
        raise BadCell('This must be a string, such as "3.5", a whole number, true or false.')
    return None if given is None else str(given).lower() if isinstance(given, int) else text(given)


def _all_as_an_object(given: Any) -> Any:
    return {"all": True} if given == "all" else given


Parameter: Any = Annotated[
    Any, PlainValidator(_as_typed), WithJsonSchema({"type": ["string", "integer", "boolean", "array", "null"]})
]
Size: Any = Annotated[int, Field(strict=True, ge=1, le=LARGEST_NUMBER)]
Chosen: Any = body(
    "Selection",
    dict.fromkeys(["contract", "account", "company", "document"], optional(many(Text, fewest=1)))
    | {"all": optional(Literal[True])},
)
RunValues: Any = body(
    "RunValues",
    {
        "process": Text,
        "date": Day,
        "selection": optional(Annotated[Chosen, BeforeValidator(_all_as_an_object)] | None),
        "parameters": optional(dict[str, Parameter] | None),
        "mode": optional(Mode | None),
        **dict.fromkeys(["scope_size", "queue_size"], optional(Size | None)),
        "name": optional(Text | None),
        "preview": optional(Flag | None),
    },
    {"process": "billing", "date": "2026-02-01", "selection": {"account": ["ALDER"]}, "preview": True},
)


class LogFilter(Paging):
    level: Level | None = None


@contextmanager
def _about(field: str) -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        raise Problem.at(field, detail=str(refusal)) from None


def _accepted(run: Run) -> HttpResponse:
    return reply(record(RUNS, run.pk), 202, location=reverse("api:get_run", args=[run.pk]))


@endpoints.post("runs", needs=[], replies={202: RUNS.shape})
def start_run(request: Request, values: Body[RunValues]) -> HttpResponse:
    """Queues a run for the workers, given the permission to run its process."""
    with _about("process"):
        process = get_public_process(values["process"])
    require(request.auth, permission_for(process.name))
    with _about("selection"):
        selection = _selection(process, values.get("selection"))
    with _about("parameters"):
        parameters.cleaned(process, parameters.storable(process, params := values.get("parameters") or {}))
    with _about("date"):
        business_dates.check_year(values["date"])
    with _about("name"):
        runs.check_name(values.get("name") or "")
    options = {name: values.get(name) for name in ("mode", "scope_size", "queue_size", "name")}
    try:
        run = runs.submit(
            process.name,
            date=values["date"],
            params=params,
            selection=selection,
            preview=bool(values.get("preview")),
            actor=request.auth,
            **options,
        )
    except runs.NeedsSelection as refusal:
        raise Problem.at("selection", detail=f'{refusal} For all, give {{"all": true}}.') from None
    return _accepted(run)


def _selection(process: Process, chosen: Json | None) -> Selection | None:
    if chosen is None:
        return None
    if chosen == {"all": True}:
        return Selection.everything()
    if "all" in chosen or not chosen:  # An empty one may be a slip, and must not mean everything.
        raise Refused("Name some records, or say `all`.")
    if not isinstance(process, BillingProcess):
        raise Refused(f"{process.label} takes no selection of records here.")
    try:
        return process.selection_from(chosen)
    except Refused as refusal:
        raise Refused(str(refusal).replace(" --", " ")) from None


def _find(key: UUID) -> Run:
    if not (run := Run.objects.light().filter(pk=key).first()):
        raise not_found(RUNS, key)
    return run


def _watched(key: UUID, actor: Actor) -> Run:
    """Whoever started a run can watch it."""
    if (run := _find(key)).actor != actor:
        require(actor, RUNS.permission)
    return run


@endpoints.get("runs/{uuid:id}", needs=[], replies={200: RUNS.shape}, url_name="get_run")
def get_run(request: Request, id: UUID) -> HttpResponse:
    """It has ended once it has a `finished_at`. A completed run may have records that failed."""
    return reply(record(RUNS, _watched(id, request.auth).pk))


@endpoints.get("runs/{uuid:id}/log", needs=[LOG.permission], replies={200: page_of(LOG.shape)})
def list_log_entries(request: Request, id: UUID, query: Query[LogFilter]) -> HttpResponse:
    """With `level=error`, why each record failed."""
    run = _watched(id, request.auth)
    if model := registry.get(run.process, Process).model:
        require(request.auth, permission("view", model))
    return page(LOG, LogEntry.objects.filter(run=run, **given(level=query.level)), query)


@contextmanager
def _acting_on(key: UUID, actor: Actor) -> Iterator[Run]:
    require(actor, permission_for((run := _find(key)).process))
    try:
        yield run
    except Refused as refusal:
        raise Problem(409, str(refusal)) from None


@endpoints.post("runs/{uuid:id}/abort", needs=[], replies={200: RUNS.shape})
def abort_run(request: Request, id: UUID) -> HttpResponse:
    """No more chunks start. Those that have committed, or are under way, stay."""
    with _acting_on(id, request.auth) as run:
        runs.abort(run, actor=request.auth)
    return reply(record(RUNS, id))


@endpoints.post("runs/{uuid:id}/retry", needs=[], replies={202: RUNS.shape})
def retry_run(request: Request, id: UUID) -> HttpResponse:
    """Runs the failed and unreached records again, as a new run."""
    with _acting_on(id, request.auth) as run:
        return _accepted(runs.retry(run, actor=request.auth))
