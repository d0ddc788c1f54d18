"""What an export is: a query, and how each of its columns is written."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from heapq import merge
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

from django.db.models import Model, Q, QuerySet

from background.keys import batched
from billing.calc.money import currency_places, plain
from billing.models import Company
from billing.text.formulas import as_text

BATCH = 2000
Rows = list[tuple[Any, ...]]
# Makes rows, given the first and the last day and the company.
RowMaker = Callable[[date | None, date | None, Company | None], Iterable[tuple[Any, ...]]]


def of_company(company: Company | None, lookup: str = "company") -> Q:
    return Q(**{lookup: company.pk}) if company else Q()


def text(value: object) -> str:
    return "" if value is None else as_text(str(value))


def number(value: Decimal | None) -> str:
    return "" if value is None else plain(value)


def yes_or_no(value: bool | None) -> str:
    return "" if value is None else "yes" if value else "no"


def money(value: Decimal | None, currency: str) -> str:
    """At the currency's places. Only a price can have more."""
    return "" if value is None else plain(value, currency_places(currency))


class Out(NamedTuple):
    """A column. Its source is a lookup or an expression, and by default its name."""

    name: str
    source: Any = None
    written: Callable[..., str] = text


@dataclass(frozen=True, kw_only=True)
class Export:
    name: str
    description: str
    model: type[Model]
    columns: Sequence[Out]  # amounts go by the one named currency
    order: Sequence[str] = ("id",)
    dated_by: str = ""
    status_by: str = ""  # of an export of documents: the lookup of their status
    company_by: str = ""  # the lookup of the company, if its rows have one
    only: Mapping[str, Any] = field(default_factory=dict)
    # The lookups that lead to the records it belongs to.
    owners: Mapping[type[Model], str] = field(default_factory=dict)
    # What a user must be allowed to view. By default, that is its owners or else its own model.
    reveals: Sequence[type[Model]] = ()
    # For rows that take more than a query: makes them from a batch of the records' ids.
    rows_of: Callable[[list[int]], Rows] | None = None
    # For rows that belong to no one kind of record: makes them all.
    computed: RowMaker | None = None

    # More rows, unless it is limited to some records. They mix in by the first column.
    further: RowMaker | None = None

    @property
    def permissions(self) -> list[str]:
        models = self.reveals or list(self.owners) or [self.model]
        return [f"{model._meta.app_label}.view_{model._meta.model_name}" for model in models]

    def objection_to(
        self, *, since: date | None, through: date | None, status: str = "", company: Company | None = None
    ) -> str:
        """Why it cannot be limited like this, if it cannot."""
        if status and not self.status_by:
            return f"The {self.name} export is not one of documents. Give no status."
        if status and status != self.only.get(self.status_by, status):
            return f"The {self.name} export holds only {self.only[self.status_by]} documents."
        if company and not self.company_by:
            return f"The {self.name} export is not kept by company. Give no company."
        if (since or through) and not (self.dated_by or self.computed):
            return f"The {self.name} export has no dates. Give no first or last day."
        return f"The first day, {since}, is after the last, {through}." if since and through and since > through else ""

    def records(
        self,
        *,
        within: QuerySet[Any] | None = None,
        since: date | None = None,
        through: date | None = None,
        status: str = "",
        company: Company | None = None,
    ) -> QuerySet[Any]:
        """`within` holds records of its own model, or of one of its owners. Both dates are included."""
        records = self.model._default_manager.filter(of_company(company, self.company_by), **self.only)
        if status:
            records = records.filter(**{self.status_by: status})
        if within is not None:
            lookup = "pk" if within.model is self.model else self.owners[within.model]
            records = records.filter(**{f"{lookup}__in": within.order_by().values("pk")})
        for comparison, day in (("gte", since), ("lte", through)):
            if day:
                records = records.filter(**{f"{self.dated_by}__{comparison}": day})
        return records.order_by(*self.order)

    def batches(
        self,
        *,
        within: QuerySet[Any] | None,
        since: date | None,
        through: date | None,
        status: str = "",
        company: Company | None = None,
    ) -> Iterator[Rows]:
        if self.computed:
            return batched(self.computed(since, through, company), BATCH)
        records = self.records(within=within, since=since, through=through, status=status, company=company)
        if self.rows_of:
            own = map(self.rows_of, batched(records.values_list("pk", flat=True).iterator(BATCH), BATCH // 4))
            if not self.further or within is not None:
                return own
            further = self.further(since, through, company)
            return batched(merge(chain.from_iterable(own), further, key=itemgetter(0)), BATCH)
        sources = [column.name if column.source is None else column.source for column in self.columns]
        return batched(records.values_list(*sources).iterator(BATCH), BATCH)
