"""Audits the books. Work that is merely due, or still running, is no fault."""

from collections.abc import Callable, Iterator

from django.db.models import Model

from billing.audit import contracts, documents, runs, series
from billing.ledger.sql import fetch, snapshot, use_indexes
from billing.models import Contract, Document

_SCOPE = 500


def find_faults() -> Iterator[str]:
    """One sentence for each thing that is off, naming the record."""
    with snapshot():
        yield from series.faults()
        yield from runs.faults()
        use_indexes()
        yield from _by_scope(Contract, contracts.faults)
        yield from _by_scope(Document, documents.faults)


def _by_scope(model: type[Model], check: Callable[[list[int]], Iterator[str]]) -> Iterator[str]:
    sql, last = f"SELECT id FROM {model._meta.db_table} WHERE id > %s ORDER BY id LIMIT {_SCOPE}", 0
    while ids := [key for (key,) in fetch(sql, last)]:
        yield from check(ids)
        last = ids[-1]
