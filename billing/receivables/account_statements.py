"""A statement of account: what is open with each company on a day, and how the balance came about."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple

from django.db.models import F

from billing.db.receivables import Book
from billing.models import OpenItem
from billing.receivables.balances import rest_on

DAYS_SHOWN = 90


class Row(NamedTuple):
    kind: str
    number: str
    due_date: date
    date: date
    total: Decimal  # without what was settled elsewhere
    rest: Decimal


@dataclass
class Part:
    """With one company, in one currency."""

    open_items: list[Row] = field(default_factory=list)
    movements: list[Row] = field(default_factory=list)

    @property
    def balance(self) -> Decimal:
        return sum((row.rest for row in self.open_items), Decimal(0))

    @property
    def brought_forward(self) -> Decimal:
        return self.balance - sum(row.total for row in self.movements)


def statements_of(account_ids: Collection[int], since: date, day: date) -> dict[int, dict[Book, Part]]:
    items: Any = OpenItem.objects.filter(account__in=account_ids, booked_on__lte=day).order_by("booked_on", "id")
    items = items.annotate(counted=F("total") - F("elsewhere"), rest=rest_on(day)).exclude(counted=0)
    columns = ("kind", "number", "due_date", "date", "counted", "rest")
    shown = items.exclude(booked_on__lt=since, rest=0).values_list(*Book._fields, "booked_on", *columns)
    found: dict[int, dict[Book, Part]] = defaultdict(lambda: defaultdict(Part))
    for company_id, account_id, currency, booked_on, *values in shown:
        part, row = found[account_id][Book(company_id, account_id, currency)], Row(*values)
        if row.rest:
            part.open_items.append(row)
        if booked_on >= since:
            part.movements.append(row)
    return found
