"""Rows as tuples. Model instances cost several times what a bill run spends on its rules."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from typing import Any

from django.db import connection, transaction
from django.db.models import Model
from psycopg.sql import quote

Row = tuple[Any, ...]


def fetch(sql: str, *params: Any) -> list[Row]:
    with connection.cursor() as cursor:
        cursor.execute(sql, params)
        return cursor.fetchall()


def fetch_dict(sql: str, *params: Any) -> dict[Any, Any]:
    """The second column by the first."""
    return {row[0]: row[1] for row in fetch(sql, *params)}


def fetch_set(sql: str, *params: Any) -> set[Any]:
    return {value for (value,) in fetch(sql, *params)}


def execute(sql: str, *params: Any) -> int:
    with connection.cursor() as cursor:
        cursor.execute(sql, params)
        return cursor.rowcount


def as_array(values: Iterable[date | Decimal | int | None]) -> str:
    """Ids, dates or numbers as an array parameter, which the SQL must cast. Quicker than having a list adapted."""
    return "{" + ",".join(["NULL" if value is None else str(value) for value in values]) + "}"


@contextmanager
def snapshot() -> Iterator[None]:
    """The books at one moment, however many runs are at work. Inside a transaction, that one's isolation stands."""
    outermost = not connection.in_atomic_block
    with transaction.atomic():
        if outermost:
            execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        yield


def use_indexes(*, allow_bitmaps: bool = False) -> None:
    """For the rest of the transaction, look rows up by key.

    A scope's queries should cost what the scope holds, not what the tables hold. Left alone, the planner scans
    whole tables whenever its statistics are stale, and they always are while a run is filling those tables.
    """
    plans = ["enable_seqscan", "enable_hashjoin", "enable_mergejoin", "jit"]
    if not allow_bitmaps:
        plans.append("enable_bitmapscan")
    execute("SELECT set_config(name, 'off', true) FROM unnest(%s::text[]) name", plans)


def new_ids(model: type[Model], count: int) -> list[int]:
    sequence = f"(SELECT pg_get_serial_sequence({quote(model._meta.db_table)}, 'id')::regclass)"
    return fetch(f"SELECT ARRAY(SELECT nextval({sequence}) FROM generate_series(1, %s))", count)[0][0]


def copy_rows(model: type[Model], columns: str, rows: Iterable[Sequence[object]]) -> None:
    """Insert with COPY. `columns` are separated by spaces; `rows` must not query while it is read."""
    names = ", ".join(map(connection.ops.quote_name, columns.split()))
    with (
        connection.cursor() as cursor,
        connection.wrap_database_errors,
        cursor.copy(f"COPY {model._meta.db_table} ({names}) FROM STDIN") as copy,
    ):
        for row in rows:
            copy.write_row(row)


def update_rows(model: type[Model], columns: str, rows: Sequence[Sequence[object]]) -> None:
    """Each row is an id and then a value for each of the columns, which are separated by spaces."""
    if not rows:
        return
    names = columns.split()
    types = {field.column: field.db_parameters(connection)["type"] for field in model._meta.concrete_fields}
    arrays = ", ".join(f"%s::{types[name]}[]" for name in names)
    ids, *values = zip(*rows, strict=True)
    execute(
        f"UPDATE {model._meta.db_table} target SET {', '.join(f'{name} = new.{name}' for name in names)} "
        f"FROM unnest(%s::bigint[], {arrays}) new (id, {', '.join(names)}) WHERE target.id = new.id",
        as_array(ids),
        *(list(column) if isinstance(column[0], str) else as_array(column) for column in values),
    )
