"""Keeps memory flat where a scope's few records hold very many lines or periods."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from billing.db.sql import Row, fetch

MOST_ROWS = 30_000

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


def check_room(rows: int) -> None:
    if rows > MOST_ROWS and _limited.get():
        raise ScopeTooLarge


def fetch_if_room(sql: str, *params: Any) -> list[Row]:
    rows = fetch(f"{sql} LIMIT {MOST_ROWS + 1}" if _limited.get() else sql, *params)
    check_room(len(rows))
    return rows
