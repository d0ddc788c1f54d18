"""Typing in a draft contract."""

from collections.abc import Sequence
from itertools import count
from typing import Any

from django import forms
from django.db.models import Max, QuerySet
from django.http import HttpRequest

from billing.admin.common.base import today
from billing.admin.common.inlines import LineForm, LineInline, form_values, rows_after
from billing.admin.common.widgets import CodeField
from billing.admin.contracts.renewal import RENEWAL_TERM_WIDGET
from billing.catalogue.structures import load_structures
from billing.contracts.loading import line_of
from billing.contracts.subscriptions import term_ids
from billing.db.contracts import DraftContract
from billing.models import ContractLine


class ContractForm(forms.ModelForm):
    class Meta:
        field_classes = {"currency": CodeField}
        widgets = {"renewal_term": RENEWAL_TERM_WIDGET}
        help_texts = {
            "reference": "Your own number for this contract.",
            "currency": "Such as EUR or USD.",
            "renewal_term": "",
        }


class ContractLineForm(LineForm):
    folded = (
        *("description", "pricing", "charge_term", "timing", "proration"),
        *("billing_anchor", "first_bill_date", "billed_elsewhere_through", "discount_until", "renew"),
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["start_date"].initial = today()


class ContractLineInline(LineInline):
    model = ContractLine
    form = ContractLineForm
    fields = (
        *("product", "quantity", "unit_price", "discount_percent", "tax_codes"),
        *("billing_type", "billing_term", "start_date", "end_date"),
        *ContractLineForm.folded,
    )
    autocomplete_fields = ("product", "pricing")
    ordering = ["number"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[ContractLine]:
        return super().get_queryset(request).select_related("product", "pricing")

    def get_extra(self, request: HttpRequest, obj: Any = None, **kwargs: Any) -> int:
        return 0 if obj and obj.start_date else 1


def draft_from(form: forms.ModelForm, formsets: Sequence[Any]) -> DraftContract:
    """A line keeps its number from term to term, so a new one takes a number that no term has."""
    contract = form.instance
    stored = list(contract.lines.select_related("product").order_by("number")) if contract.pk else []
    terms = ContractLine.objects.filter(contract__in=term_ids([contract.pk or 0]).get(contract.pk, []))
    numbers, rows = count(terms.aggregate(last=Max("number", default=0))["last"] + 1), rows_after(formsets, stored)
    structures, lines = load_structures(line.pricing_id for line, _ in rows), []
    for line, row in rows:
        if row:
            row.part = line.number = line.number or next(numbers)
        lines.append(line_of(line, contract.currency, structures.get(line.pricing_id)))
    return DraftContract(**form_values(form), id=contract.pk or 0, lines=lines)
