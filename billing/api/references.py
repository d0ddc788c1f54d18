"""Records that go by the user's own reference, which stands in the path."""

from typing import Any

from django.http import HttpResponse

from billing.api.bodies import text
from billing.api.problems import Problem
from billing.api.replies import not_found, record, reply
from billing.db.sql import by_reference, use_indexes
from billing.exports.resources import Resource
from billing.imports.faults import BadCell
from billing.imports.importers.base import Importer
from billing.results import Effect


def key_of(resource: Resource, reference: str) -> int | None:
    """A form may have stored a spelling that a file would have tidied, so the one given counts first."""
    try:
        spellings = [reference, text(reference)]
    except BadCell:
        return None
    found = by_reference(resource.model, (each for each in spellings if "\0" not in each), "id")
    return next((found[each][0] for each in spellings if each in found), None)


def find(resource: Resource, reference: str) -> int:
    if key := key_of(resource, reference):
        return key
    raise not_found(resource, reference)


def show(resource: Resource, reference: str, status: int = 200) -> HttpResponse:
    use_indexes()
    return reply(record(resource, find(resource, reference)), status)


def checked(kind: type[Importer], reference: str, values: dict[str, Any]) -> str:
    """The path's reference, as its column takes it. The body need not repeat it."""
    column = next(column for column in kind.columns if column.name == kind.key)
    try:
        if not (tidied := text(reference)):
            raise BadCell("This needs a value.")
        column.checked(column.read(tidied, ""))
    except BadCell as error:
        raise Problem.of_parameter("ref", str(error)) from None
    if values.get(kind.key, tidied) != tidied:
        raise Problem.at(kind.key, detail="This differs from the reference in the path, and a reference cannot change.")
    return tidied


def status_after(importer: Importer) -> int:
    return 201 if importer.summary.counts[Effect.CREATED] else 200


def filter_by(resource: Resource, reference: str | None) -> int | None:
    """The id to filter a list by. An unknown reference has no records."""
    return None if reference is None else key_of(resource, reference) or 0
