"""What an entry under Needs attention is, and what a kind of them must provide."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple

from django.db.models import Model, QuerySet
from django.utils import timezone

from background.keys import batched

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
        for batch in batched(found if isinstance(found, list) else found.iterator(_AT_ONCE), _AT_ONCE):
            yield from self.describe(batch, horizon)
