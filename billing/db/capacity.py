"""Keeps memory flat where a scope's few records hold very many lines or periods."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import Any, TypeVar

from billing.db.sql import Row, fetch

MOST_ROWS = 30_000

Record = TypeVar("Record")
Result = TypeVar("Result")

_limited = ContextVar("limited", default=False)


class ScopeTooLarge(Exception):
    """Try again with half the scope, as the engine does after any exception."""


@contextmanager
def limited(applies: bool) -> Iterator[None]:
    """For a scope that can be halved. Records that must stay together take what they take."""
    token = _limited.set(applies)
    try:
        yield
    finally:
        _limited.reset(token)


@contextmanager
def unlimited(*, when: bool = True) -> Iterator[None]:
    """For reading a consolidated document, which each half of a scope would only read again."""
    with limited(_limited.get() and not when):
        yield


def in_scopes(records: Iterable[Record], read: Callable[[list[Record]], Result], *, most: int) -> Iterator[Result]:
    """For reading outside the engine. Scopes shrink where records hold much, and slowly grow back."""
    left, size = iter(records), most
    waiting: list[Record] = []
    while waiting := [*waiting, *islice(left, most - len(waiting))]:
        scope = waiting[:size]
        try:
            with limited(len(scope) > 1):
                result = read(scope)
        except ScopeTooLarge:
            size = len(scope) // 2
            continue
        yield result
        waiting, size = waiting[size:], min(most, size + size // 16 + 1)


def check_room(rows: int) -> None:
    if rows > MOST_ROWS and _limited.get():
        raise ScopeTooLarge


def fetch_if_room(sql: str, *params: Any) -> list[Row]:
    rows = fetch(f"{sql} LIMIT {MOST_ROWS + 1}" if _limited.get() else sql, *params)
    check_room(len(rows))
    return rows
