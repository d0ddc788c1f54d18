"""Handing a request's values to the importer of their kind, which knows the operation that they are for."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from django.utils import timezone

from background.actors import Actor
from billing.api.problems import Fault, Problem, status_of
from billing.db.sql import use_indexes
from billing.imports.faults import BadFile, Faults
from billing.imports.importers.base import Importer, Row
from billing.imports.locking import lock_named

Path = Sequence[str | int]
Kind = TypeVar("Kind", bound=Importer)


class Given(NamedTuple):
    """A file's row, and where in the body each of its fields stands."""

    cells: Mapping[str, Any]
    path_of: Callable[[str], Path]


def at(*path: str | int, but: Collection[str] = ()) -> Callable[[str], Path]:
    """For a row whose fields stand at this path, but for some that stand at the top."""
    return lambda field: (field,) if field in but else (*path, field) if field else path


def write(kind: type[Kind], rows: Sequence[Given], actor: Actor) -> Kind:
    """The rows are of one record, unless the kind goes row by row. Returns the importer, or raises a Problem."""
    names = [column.name for column in kind.columns]
    present = set().union(*(row.cells for row in rows))
    numbered = [
        Row(number, 1 if kind.row_by_row else number, {name: row.cells[name] for name in names if name in row.cells})
        for number, row in enumerate(rows, 1)
    ]
    use_indexes()
    if kind.locks:  # Before the importer reads what the request leaves as it is.
        lock_named(kind.locks, "SELECT unnest(%s::text[])", list({row.cells[kind.key] for row in rows}))
    faults, given = Faults(), [name for name in names if name in present]
    try:
        importer = kind(given=given, today=timezone.localdate(), actor=actor, faults=faults)
        importer.take([[row] for row in numbered] if kind.row_by_row else [numbered])
        importer.take_rest()
    except BadFile as refusal:
        if not faults:
            raise Problem(409, str(refusal)) from None
    if faults:
        in_order = sorted(faults, key=lambda fault: fault.row)
        found_at = dict.fromkeys(Fault(each.message, rows[each.row - 1].path_of(each.column)) for each in in_order)
        statuses = list(map(status_of, importer.refusals))
        is_one_kind = len(statuses) == len(faults) and len(set(statuses)) == 1
        raise Problem(statuses[0] if is_one_kind else 422, faults=list(found_at))
    return importer
