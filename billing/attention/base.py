"""What an entry under Needs attention is, and what a kind of them must provide."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from itertools import chain
from typing import Any, NamedTuple

from django.db.models import Model, QuerySet
from django.utils import timezone

from billing.db.capacity import in_scopes
from billing.db.sql import reading_by_index

_AT_ONCE = 1000


class Horizon(NamedTuple):
    """Whether something waits is judged on `day`, which is never ahead. Amounts are those due by `through`."""

    day: date
    through: date

    @classmethod
    def of(cls, through: date | None = None) -> "Horizon":
        today = timezone.localdate()
        return cls(min(today, through or today), through or today)


class Entry(NamedTuple):
    subject: Any  # the record that it is about
    record: str  # and its reference
    since: date | None
    message: str
    amount: Decimal | None = None
    currency: str = ""


@dataclass(frozen=True)
class Kind:
    """One record is one entry. Finding them is a query, and only those that are shown are described."""

    name: str
    title: str
    reveals: type[Model]
    find: Callable[[Horizon], QuerySet[Any] | list[Any]]
    describe: Callable[[Sequence[Any], Horizon], list[Entry]]

    def count(self, horizon: Horizon) -> int:
        found = self.find(horizon)
        return len(found) if isinstance(found, list) else found.count()

    def entries(self, horizon: Horizon) -> Iterator[Entry]:
        found = self.find(horizon)
        return self.entries_for(found if isinstance(found, list) else found.iterator(_AT_ONCE), horizon)

    def entries_for(self, records: Iterable[Any], horizon: Horizon) -> Iterator[Entry]:
        def described(scope: list[Any]) -> list[Entry]:
            with reading_by_index():
                return self.describe(scope, horizon)

        return chain.from_iterable(in_scopes(records, described, most=_AT_ONCE))
