"""A file's rows in a temporary table, which brings those of one record together without holding them in memory."""

from collections.abc import Iterable, Iterator

from django.db import connection

from billing.db.sql import execute, fetch

KEYS = "SELECT key FROM staged_row"
_SEPARATOR = "\x1f"  # a control character, so no cell holds it
_FETCHED = 3000  # as many as a batch, so that most of one is read with no query


def stage(rows: Iterable[tuple[int, list[str]]], *, key: int) -> int:
    """Store numbered rows, of which the cell at `key` names the record. Returns how many there are."""
    execute('CREATE TEMPORARY TABLE staged_row (number integer, key text COLLATE "C", cells text)')
    count = 0
    with (
        connection.cursor() as cursor,
        connection.wrap_database_errors,
        cursor.copy("COPY staged_row FROM STDIN") as copy,
    ):
        for number, cells in rows:
            copy.write_row((number, cells[key], _SEPARATOR.join(cells)))
            count += 1
    return count


def staged_rows() -> Iterator[tuple[str, int, list[str]]]:
    """Key, number and cells. Records come in the order of their first rows, each with all its rows."""
    execute(
        "DECLARE staged_rows NO SCROLL CURSOR FOR "
        "SELECT key, number, cells FROM staged_row ORDER BY min(number) OVER (PARTITION BY key), number"
    )
    while rows := fetch(f"FETCH {_FETCHED} FROM staged_rows"):
        for key, number, cells in rows:
            yield key, number, cells.split(_SEPARATOR)
    execute("CLOSE staged_rows")
    execute("DROP TABLE staged_row")
