"""Typing in a draft contract."""

from typing import Any

from django import forms
from django.db.models import Max, QuerySet
from django.http import HttpRequest

from billing.admin.common.base import today
from billing.admin.common.inlines import LineForm, LineFormSet, LineInline
from billing.admin.common.widgets import CodeField
from billing.calc.errors import RuleError
from billing.calc.lines import check_line
from billing.catalogue.structures import load_structures
from billing.contracts.loading import line_of
from billing.models import ContractLine


class ContractForm(forms.ModelForm):
    class Meta:
        field_classes = {"currency": CodeField}
        help_texts = {"reference": "Your own number for this contract.", "currency": "Such as EUR or USD."}


class ContractLineForm(LineForm):
    folded = (
        *("description", "pricing", "charge_term", "timing", "proration"),
        *("billing_anchor", "first_bill_date", "billed_elsewhere_through"),
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["start_date"].initial = today()

    def clean(self) -> None:
        super().clean()
        start, end = self.cleaned_data.get("start_date"), self.cleaned_data.get("end_date")
        if start and end and end < start:
            self.add_error("end_date", "The end date is before the start date.")


class ContractLineFormSet(LineFormSet):
    def clean(self) -> None:
        super().clean()
        kept = [
            form for form in self.forms if form.cleaned_data and not form.errors and not form.cleaned_data.get("DELETE")
        ]
        structures, currency = load_structures(form.instance.pricing_id for form in kept), self.instance.currency
        for form in kept if currency else ():
            try:
                check_line(line_of(form.instance, currency, structures.get(form.instance.pricing_id)), currency)
            except RuleError as error:
                form.add_error(None, str(error))

    def save_new(self, form: ContractLineForm, commit: bool = True) -> ContractLine:
        form.instance.number = self.instance.lines.aggregate(last=Max("number", default=0))["last"] + 1
        return super().save_new(form, commit)


class ContractLineInline(LineInline):
    model = ContractLine
    form = ContractLineForm
    formset = ContractLineFormSet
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
