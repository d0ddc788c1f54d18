"""Audits the books. Work that is merely due, or still running, is no fault."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial

from django.db.models import Model

from billing.contracts.daily_totals import Amounts
from billing.db.capacity import ScopeTooLarge, limited
from billing.db.sql import fetch, snapshot, use_indexes
from billing.models import ClosedMonth, Contract, Document
from billing.verify import closing, contracts, daily_totals, documents, receivables, runs, series

_SCOPE = 500


def find_faults() -> Iterator[str]:
    """One sentence for each thing that is off, naming the record."""
    with snapshot():
        yield from series.faults()
        yield from runs.faults()
        yield from receivables.faults()
        yield from daily_totals.billed_faults()
        yield from closing.faults()
        use_indexes()
        mrr: Amounts = defaultdict(Decimal)
        yield from _by_scope(Contract, partial(contracts.faults, mrr=mrr))
        yield from daily_totals.mrr_faults(mrr)
        if ClosedMonth.objects.exists():
            yield from _by_scope(Contract, closing.contract_faults)
        yield from _by_scope(Document, documents.faults)


def _by_scope(model: type[Model], check: Callable[[list[int]], Iterator[str]]) -> Iterator[str]:
    """Scopes shrink where records have long histories, and slowly grow back."""
    sql, last, size = f"SELECT id FROM {model._meta.db_table} WHERE id > %s ORDER BY id LIMIT %s", 0, _SCOPE
    while ids := [key for (key,) in fetch(sql, last, size)]:
        try:
            with limited(len(ids) > 1):
                found = list(check(ids))
        except ScopeTooLarge:
            size = len(ids) // 2
            continue
        yield from found
        last, size = ids[-1], min(_SCOPE, size + size // 16 + 1)
