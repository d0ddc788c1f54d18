"""A column map: how a plain record is read from a table and written to it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from inspect import signature
from operator import attrgetter
from typing import Any, Generic, TypeVar

from django.db.models import Model

from billing.db.sql import Row, copy_rows, new_ids, update_rows

Record = TypeVar("Record")
Other = TypeVar("Other")


@lru_cache(maxsize=4096)
def _day_as_text(day: date | None) -> str | None:
    """Rows repeat a few days, and writing one out takes five times as long as looking it up."""
    return day.isoformat() if day else None


@dataclass(frozen=True)
class Column:
    name: str = ""  # empty for a value that is only read
    sql: str = ""  # what to select, if not the column itself
    # Both are given the record, which when `decode` is called holds what was selected.
    decode: Callable[[Any], Any] | None = None
    encode: Callable[[Any], Any] | None = None


class Table(Generic[Record]):
    """Each positional attribute of the record is the column of its name, unless `unusual` says otherwise."""

    def __init__(self, model: type[Model], record: type[Record], alias: str, /, **unusual: Column) -> None:
        self.model, self._record = model, record
        attributes = [name for name, each in signature(record).parameters.items() if each.kind != each.KEYWORD_ONLY]
        self._columns = {name: unusual.get(name) or Column(name) for name in attributes}
        self._days = {field.column for field in model._meta.concrete_fields if field.get_internal_type() == "DateField"}
        self.select = ", ".join(column.sql or f"{alias}.{column.name}" for column in self._columns.values())

    def read(self, rows: Iterable[Row]) -> list[Record]:
        """Rows of `SELECT {table.select}`."""
        records = [self._record(*row) for row in rows]
        for name, column in self._columns.items():
            if decode := column.decode:
                for record in records:
                    setattr(record, name, decode(record))
        return records

    def read_with(self, other: "Table[Other]", rows: Sequence[Row]) -> Iterator[tuple[Record, Other]]:
        """Rows of `SELECT {table.select}, {other.select}`."""
        width = len(self._columns)
        return zip(self.read([row[:width] for row in rows]), other.read([row[width:] for row in rows]), strict=True)

    def attributes_of(self, instance: Model) -> dict[str, Any]:
        """What a model instance holds of the record."""
        return {name: getattr(instance, column.name) for name, column in self._columns.items() if column.name}

    def give_ids(self, records: Sequence[Any]) -> None:
        if records:
            for record, key in zip(records, new_ids(self.model, len(records)), strict=True):
                record.id = key

    def values(self, records: Sequence[Record], *attributes: str) -> dict[str, Iterable[Any]]:
        """By column, the records' values of these attributes, or of all that are stored."""
        columns = ((name, self._columns[name]) for name in attributes or self._columns)
        return {column.name: map(column.encode or attrgetter(name), records) for name, column in columns if column.name}

    def insert(self, records: Sequence[Record], **further: Iterable[Any]) -> None:
        """`further` columns have a value for each record, or `repeat` one."""
        if records:
            values = self.values(records) | further
            values |= {name: map(_day_as_text, values[name]) for name in values.keys() & self._days}
            copy_rows(self.model, list(values), zip(*values.values(), strict=False))

    def update(self, records: Sequence[Record], *attributes: str, **further: Iterable[Any]) -> None:
        """These attributes, or all that are stored."""
        values = self.values(records, *attributes) | further
        values.pop("id", None)
        update_rows(self.model, list(values), list(zip(map(attrgetter("id"), records), *values.values(), strict=False)))
