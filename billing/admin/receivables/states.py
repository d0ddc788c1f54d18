"""How far an open item is paid, as pages show and filter it."""

from typing import Any

from django import forms
from django.db.models import F, Func, OuterRef, Q, QuerySet, Subquery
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
        is_part_paid = item.open + (item.credited or 0) < item.total
        if item.due_date < today():
            return "Part paid, overdue" if is_part_paid else "Overdue", "danger"
        return "Part paid" if is_part_paid else "Open", ""
    if item.elsewhere and item.elsewhere == item.total:
        return "Settled elsewhere", "off"
    if item.kind != Kind.INVOICE or not item.total:
        return "Settled", "off"
    if item.written_off:
        return "Written off", "off"
    return ("Credited", "off") if item.credited == item.total else ("Paid", "completed")


def state_badge(item: Any) -> str:
    label, tone = _state(item)
    return format_html('<span class="tr-badge {}">{}</span>', tone, label)


def _conditions() -> dict[str, tuple[str, Q]]:
    """Each spells what its index does."""
    unsettled = ~Q(open=0)
    owed = unsettled & Q(open__gt=0)
    return {
        "open": ("Open", owed),
        "part_paid": ("Part paid", owed & ~Q(open=F("total"))),
        "overdue": ("Overdue", owed & Q(due_date__lt=today())),
        "disputed": ("Disputed", owed & Q(held=True)),
        "credit": ("Credit", unsettled & Q(open__lt=0)),
        "paid": ("Paid or credited", Q(open=0, total__gt=F("elsewhere"))),
        "elsewhere": ("Settled elsewhere", ~Q(elsewhere=0)),
    }


class Paid(Filter):
    title, parameter_name = "payment", "paid"
    options = [(name, label) for name, (label, _) in _conditions().items()]
    field = forms.ChoiceField(choices=options)

    def narrow(self, records: QuerySet[Any], value: str) -> QuerySet[Any]:
        return records.filter(_conditions()[value][1])

    @property
    def index_order(self) -> str | None:
        return {"open": "due_date", "overdue": "due_date", "credit": "open"}.get(str(self.value()))


class DocumentsPaid(Paid):
    def narrow(self, records: QuerySet[Any], value: str) -> QuerySet[Any]:
        return records.filter(pk__in=super().narrow(OpenItem.objects.all(), value).values("document"))

    index_order = None


class Age(Filter):
    title, parameter_name, index_order = "overdue by", "age", "due_date"
    options = [(age.name, age.label) for age in AGES]
    field = forms.ChoiceField(choices=options)

    def narrow(self, records: QuerySet[Any], value: str) -> QuerySet[Any]:
        return records.filter(next(age for age in AGES if age.name == value).due_dates(today()), open__gt=0)
