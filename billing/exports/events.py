"""Events as the API and webhooks give them."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from billing.db.sql import snapshot, use_indexes
from billing.exports.resources import CONTRACTS, DOCUMENTS, PAYMENTS, RUNS, Resource, how_many_fit
from billing.exports.shapes import Json, time_text


class Subject(NamedTuple):
    resource: Resource
    named_by: str  # the field by which people know a record


SUBJECTS = {
    "document": Subject(DOCUMENTS, "number"),
    "contract": Subject(CONTRACTS, "contract"),
    "payment": Subject(PAYMENTS, "payment_id"),
    "run": Subject(RUNS, "process"),
}


def subject_of_type(event_type: str) -> Subject:
    return SUBJECTS[event_type.partition(".")[0]]


def payloads(events: Sequence[tuple[str, datetime, str]]) -> list[Json]:
    """Of events given as type, time and the record's id: of the first so many, if their records are long.

    Each has its record as it is now, so one that arrives late takes no reader back to an older state.
    """
    wanted = [(subject_of_type(name).resource, key) for name, _, key in events]
    with snapshot():
        use_indexes()
        sizes = _for_each(wanted, lambda resource, keys: resource.sizes(keys))
        wanted = wanted[: how_many_fit([size or 0 for size in sizes])]
        records = _for_each(wanted, lambda resource, keys: resource.load(keys))
    return [
        {"type": name, "timestamp": time_text(at), "data": record}
        for (name, at, _), record in zip(events, records, strict=False)
    ]


def _for_each(wanted: Sequence[tuple[Resource, str]], find: Any) -> list[Any]:
    """Asks once for each kind of record."""
    keys, resources = defaultdict(set), {resource.model: resource for resource, _ in wanted}
    for resource, key in wanted:
        keys[resource.model].add(resource.model._meta.pk.to_python(key))
    found = {(model, str(key)): value for model in keys for key, value in find(resources[model], keys[model]).items()}
    return [found.get((resource.model, key)) for resource, key in wanted]
