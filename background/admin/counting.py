"""Counts that stay quick on any table, and say so when they had to stop early."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import OperationalError, connection, transaction
from django.db.models import QuerySet
from psycopg.errors import QueryCanceled

COUNT_LIMIT = 10_000


class AtLeast(int):
    """A count that stopped early. It reads "10,000+" wherever the admin prints a number."""

    def __str__(self) -> str:
        return f"{self:,}+"


def count_up_to(records: QuerySet[Any], limit: int) -> int:
    found = records.order_by().values("pk")[: limit + 1].count()
    return AtLeast(limit) if found > limit else found


def count_within(records: QuerySet[Any], seconds: float) -> int | None:
    """The exact count if there is time for it, else a lower bound, else None."""
    deadline, found = time.monotonic() + seconds, None
    with giving_up_at(deadline):
        found = count_up_to(records, COUNT_LIMIT)
        if isinstance(found, AtLeast):
            _stop_at(deadline)
            found = records.count()
    return found


@contextmanager
def giving_up_at(deadline: float) -> Iterator[None]:
    """For reading. The block is left if its first query is still at work at this `time.monotonic()`."""
    try:
        with transaction.atomic():
            _stop_at(deadline)
            yield
            # Rolling back ends the timeout even inside a caller's transaction.
            transaction.set_rollback(True)
    except OperationalError as error:
        if not isinstance(error.__cause__, QueryCanceled):
            raise


def _stop_at(deadline: float) -> None:
    milliseconds = max(1, round((deadline - time.monotonic()) * 1000))
    with connection.cursor() as cursor:
        cursor.execute("SELECT set_config('statement_timeout', %s, true)", [str(milliseconds)])
