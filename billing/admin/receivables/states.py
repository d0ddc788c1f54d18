"""How far an open item is paid, as pages show and filter it."""

from typing import Any

from django import forms
from django.db.models import F, Func, OuterRef, Q, QuerySet, Subquery
from django.db.models.lookups import Exact
from django.http import HttpRequest
from django.utils.html import format_html

from billing.admin.common.base import today
from billing.admin.common.filters import Filter
from billing.models import Allocation, OpenItem
from billing.receivables.balances import AGES

Kind = OpenItem.Kind


def with_state(items: QuerySet[OpenItem]) -> QuerySet[Any]:
    """Adds what `state_badge` needs."""

    def settled_by(**kind: Any) -> Subquery:
        return Subquery(
            Allocation.objects.filter(debit=OuterRef("pk"), **kind).values(sum=Func("amount", function="SUM"))
        )

    return items.annotate(
        credited=settled_by(credit__kind=Kind.CREDIT_NOTE),
        written_off=settled_by(credit__kind=Kind.WRITE_OFF, credit__payment=None),
    )


def _state(item: Any) -> tuple[str, str]:
    if item.open < 0:
        return ("Credit, held", "warning") if item.held else ("Credit", "")
    if item.open:
        if item.held:
            return "Disputed", "warning"
        is_part_paid = item.kind == Kind.INVOICE and item.open + (item.credited or 0) < item.total
        if item.due_date < today():
            return "Part paid, overdue" if is_part_paid else "Overdue", "danger"
        return "Part paid" if is_part_paid else "Open", ""
    if item.elsewhere and item.elsewhere == item.total:
        return "Settled elsewhere", "off"
    if item.kind != Kind.INVOICE or not item.total:
        return "Settled", "off"
    if item.written_off:
        return "Written off" if item.written_off + (item.credited or 0) == item.total else "Rest written off", "off"
    return ("Credited", "off") if item.credited == item.total else ("Paid", "completed")


def state_badge(item: Any) -> str:
    label, tone = _state(item)
    return format_html('<span class="tr-badge {}">{}</span>', tone, label)


def _conditions(at: str = "") -> dict[str, tuple[str, Q, str]]:
    """A label, the condition as its index spells it, and that index's order. `at` leads to the item."""

    def where(**lookups: Any) -> Q:
        return Q(**{at + lookup: value for lookup, value in lookups.items()})

    def differs(name: str, value: Any) -> Q:
        # On a join, Django would make a subquery of a negated lookup.
        return ~Q(Exact(F(at + name), value))

    owed, total = differs("open", 0) & where(open__gt=0), F(f"{at}total")
    return {
        "open": ("Open", owed, f"{at}due_date"),
        "part_paid": ("Part paid", owed & differs("open", total), f"-{at}id"),
        "overdue": ("Overdue", owed & where(due_date__lt=today()), f"{at}due_date"),
        "disputed": ("Disputed", owed & where(held=True), f"-{at}id"),
        "credit": ("Credit", differs("open", 0) & where(open__lt=0), f"{at}open"),
        "paid": ("Paid or settled", where(open=0, total__gt=F(f"{at}elsewhere")), f"-{at}id"),
        "elsewhere": ("Settled elsewhere", differs("elsewhere", 0), f"-{at}id"),
    }


class DocumentsPaid(Filter):
    title, parameter_name = "payment", "paid"
    options = [(name, label) for name, (label, _, _) in _conditions().items()]
    field = forms.ChoiceField(choices=options)
    at = "open_items__"

    def narrow(self, records: QuerySet[Any], value: str) -> QuerySet[Any]:
        return records.filter(_conditions(self.at)[value][1])

    @property
    def index_order(self) -> str:
        return _conditions(self.at)[self.cleaned()][2]


class ItemsPaid(DocumentsPaid):
    """With nothing chosen, the list is of what is not settled: if it is long, the largest first."""

    at = ""

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return super().queryset(request, queryset) if self.value() else queryset.exclude(open=0)


class Age(Filter):
    title, parameter_name, index_order = "overdue by", "age", "due_date"
    options = [(age.name, age.label) for age in AGES]
    field = forms.ChoiceField(choices=options)

    def narrow(self, records: QuerySet[Any], value: str) -> QuerySet[Any]:
        return records.filter(next(age for age in AGES if age.name == value).due_dates(today()), open__gt=0)
