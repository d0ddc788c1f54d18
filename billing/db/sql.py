"""Rows as tuples. Model instances cost several times what a bill run spends on its rules."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from typing import Any
from uuid import UUID

from django.contrib.postgres.fields import ArrayField
from django.db import connection, transaction
from django.db.models import CharField, JSONField, Model, TextField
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


def as_array(values: Iterable[date | Decimal | int | UUID | None]) -> str:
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


def copy_rows(model: type[Model], columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Insert with COPY. `rows` must not query while it is read."""
    names = ", ".join(map(connection.ops.quote_name, columns))
    with (
        connection.cursor() as cursor,
        connection.wrap_database_errors,
        cursor.copy(f"COPY {model._meta.db_table} ({names}) FROM STDIN") as copy,
    ):
        for row in rows:
            copy.write_row(row)


def update_rows(model: type[Model], columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Each row is an id and then a value for each of the columns. JSON comes as its text."""
    if not rows:
        return
    fields: dict[str | None, Any] = {field.column: field for field in model._meta.concrete_fields}
    ids, *values = zip(*rows, strict=True)
    array: tuple[str, object]
    arrays, settings, names = [], [], ", ".join(map(connection.ops.quote_name, columns))
    for name, column in zip(columns, values, strict=True):
        field, quoted = fields[name], connection.ops.quote_name(name)
        if isinstance(field, CharField | TextField):
            # A cast to the column's own type would cut text that is too long, where an assignment refuses it.
            array, value = ("text", list(column)), f"new.{quoted}"
        elif isinstance(field, JSONField):
            array, value = ("jsonb", list(column)), f"new.{quoted}"
        elif isinstance(field, ArrayField):
            array = ("jsonb", [json.dumps(each) for each in column])
            value = f"ARRAY(SELECT jsonb_array_elements_text(new.{quoted}))"
        else:
            array, value = (field.cast_db_type(connection), as_array(column)), f"new.{quoted}"
        arrays.append(array)
        settings.append(f"{quoted} = {value}")
    execute(
        f"UPDATE {model._meta.db_table} target SET {', '.join(settings)} "
        f"FROM unnest(%s::bigint[], {', '.join(f'%s::{kind}[]' for kind, _ in arrays)}) new (id, {names}) "
        "WHERE target.id = new.id",
        as_array(ids),
        *(column for _, column in arrays),
    )


def lock_rows(model: type[Model], ids: Iterable[int]) -> None:
    """In the order of their ids, as everything locks them."""
    fetch(
        f"SELECT count(*) FROM (SELECT FROM {model._meta.db_table} WHERE id = ANY (%s::bigint[]) "
        "ORDER BY id FOR NO KEY UPDATE) locked",
        as_array(ids),
    )


def by_reference(model: type[Model], references: Iterable[str], *columns: str) -> dict[str, Row]:
    """These columns of the records that have these references."""
    # References hold no line break, and one text is much quicker to send than a list.
    rows = fetch(
        f"SELECT reference, {', '.join(columns)} FROM {model._meta.db_table} "
        "WHERE reference = ANY (string_to_array(%s, E'\\n'))",
        "\n".join(references),
    )
    return {row[0]: row[1:] for row in rows}


def references_of(model: type[Model], ids: Iterable[int]) -> dict[int, str]:
    return fetch_dict(f"SELECT id, reference FROM {model._meta.db_table} WHERE id = ANY (%s::bigint[])", as_array(ids))
