"""What has happened, and what waits for a person."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import reduce
from itertools import islice
from operator import or_
from typing import Annotated, Any, Literal

from django.core.exceptions import ValidationError
from django.http import HttpResponse
from ninja import Query
from pydantic import Field

from billing.api.endpoints import Endpoints, Request, require
from billing.api.paging import Paging, bad_cursor
from billing.api.problems import Problem
from billing.api.replies import page_of, reply, schema
from billing.attention import KINDS
from billing.attention.base import Horizon, Kind
from billing.exports.base import money
from billing.exports.events import SUBJECTS, payloads, subject_of_type
from billing.exports.shapes import Json, Shape
from billing.history import feed
from billing.history.permissions import permission
from billing.models.feed import EventType

events, attention = Endpoints("Events"), Endpoints("Needs attention")

KindName: Any = Literal[tuple(KINDS)]
ANY_RECORD = reduce(or_, (schema(subject.resource.shape) | None for subject in SUBJECTS.values()))
EVENT = Shape("Event", {"id": str, "type": EventType, "timestamp": datetime, "data": ANY_RECORD})
ENTRY = Shape(
    "AttentionEntry",
    {"kind": KindName, "record": str, "since": date | None}
    | {"amount": Decimal | None, "currency": str | None, "message": str},
)


class EventFilter(Paging):
    type: Annotated[EventType | None, Field(description="Default: all whose records the token may view.")] = None


class AttentionFilter(Paging):
    kind: Annotated[KindName | None, Field(description="Default: all whose records the token may view.")] = None


def _permitted(request: Request, needs: dict[str, str], chosen: str | None) -> list[str]:
    if chosen:
        needs = {chosen: needs[chosen]}
    if not (permitted := [name for name, needed in needs.items() if request.auth.may(needed)]):
        require(request.auth, *needs.values())
    return permitted


@events.get("events", needs=[], replies={200: page_of(EVENT)}, in_snapshot=False)
def list_events(request: Request, query: Query[EventFilter]) -> HttpResponse:
    """What webhooks send, from the first event on. `next` is null only on an empty page: keep the last one you had."""
    needs = {name: subject_of_type(name).resource.permission for name in EventType.values}
    types, (after, stamp) = _permitted(request, needs, query.type and query.type.value), query.numbers(2)
    if after and _stamp(feed.time_of(after)) != stamp:
        detail = "These books do not have this cursor's event: they may have been restored. Start again without it."
        raise Problem.of_parameter("cursor", detail, 409)
    more = True
    while len(found := feed.read(after, types, query.limit)) < query.limit and more:
        more = feed.publish()
    bodies = payloads([(event.type, event.at, event.key) for event in found])
    items = [{"id": event.id, **body} for event, body in zip(found, bodies, strict=False)]
    last = found[len(items) - 1] if items else None
    return reply({"items": items, "next": last and f"{last.number}.{_stamp(last.at)}"})


def _stamp(moment: datetime | None) -> int | None:
    """It tells an event from another that took its number after a restore."""
    return (moment - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1) if moment else None


@attention.get("attention", needs=[], replies={200: page_of(ENTRY)})
def list_attention(request: Request, query: Query[AttentionFilter]) -> HttpResponse:
    """All that is not being billed, sent or collected, and waits for a person."""
    names = _permitted(request, {name: permission("view", kind.reveals) for name, kind in KINDS.items()}, query.kind)
    first, _, after = (query.cursor or names[0]).partition(".")
    if first not in names:
        raise bad_cursor()
    horizon = Horizon.of()
    waiting = (
        (KINDS[name], place, record)
        for name in names[names.index(first) :]
        for place, record in _records(KINDS[name], horizon, after if name == first else "", query.limit + 1)
    )
    found = list(islice(waiting, query.limit + 1))
    shown = found[: query.limit]
    items = [
        item
        for name in names
        for item in _entries(KINDS[name], [record for kind, _, record in shown if kind.name == name], horizon)
    ]
    return reply({"items": items, "next": f"{shown[-1][0].name}.{shown[-1][1]}" if shown != found else None})


def _records(kind: Kind, horizon: Horizon, after: str, most: int) -> list[tuple[Any, Any]]:
    """Each with its place: its id or, in the few kinds that are short lists, its position."""
    records = kind.find(horizon)
    try:
        if isinstance(records, list):
            return list(enumerate(records, 1))[int(after or 0) :][:most]
        records = records.filter(pk__gt=after) if after else records
    except (ValueError, ValidationError):
        raise bad_cursor() from None
    return [(record.pk, record) for record in records.order_by("pk")[:most]]


def _entries(kind: Kind, records: list[Any], horizon: Horizon) -> Iterator[Json]:
    for entry in kind.entries_for(records, horizon):
        yield {
            "kind": kind.name,
            "record": entry.record,
            "since": entry.since,
            "amount": money(entry.amount, entry.currency) or None,
            "currency": entry.currency or None,
            "message": entry.message,
        }
