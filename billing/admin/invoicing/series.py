"""Number series and billing settings."""

from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from background.admin.access import require
from billing.admin.common.base import RecordAdmin, page_url, today
from billing.calc.numbering import document_number
from billing.invoicing.numbering import check_series, start_series
from billing.models import BillingSettings, NumberSeries
from billing.models.fields import as_validation_error


class SeriesForm(forms.ModelForm):
    class Meta:
        help_texts = {"type": "A new series takes over from the company's current one for this type."}

    def clean(self) -> None:
        super().clean()
        if not self.errors:
            kept = (
                {name: getattr(self.instance, name) for name in ("pk", "company", "type")} if self.instance.pk else {}
            )
            with as_validation_error():
                check_series(NumberSeries(**kept, **self.cleaned_data))


@admin.register(NumberSeries)
class NumberSeriesAdmin(RecordAdmin):
    list_display = ("format", "company", "type", "next_number", "issued", "current")
    list_select_related = ["company"]
    list_filter = ("type", "retired")
    ordering = ["retired", "company__name", "-type", "-id"]
    form = SeriesForm
    fields = ("company", "type", "format", "first_number")
    change_form_outer_before_template = "admin/billing/parts/series_note.html"

    def next_number(self, series: NumberSeries) -> str:
        return "–" if series.retired else document_number(series.format, series.next_number, today())

    @admin.display(boolean=True)
    def current(self, series: NumberSeries) -> bool:
        return not series.retired

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> tuple[str, ...]:
        return ("company", "type") if obj else ()

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def why_fixed(self, record: NumberSeries) -> str:
        return (
            "This series has issued numbers or is retired. Start a new one." if record.issued or record.retired else ""
        )

    def save_model(self, request: HttpRequest, obj: NumberSeries, form: Any, change: bool) -> None:
        if change:
            super().save_model(request, obj, form, change)
        else:
            start_series(obj)


@admin.register(BillingSettings)
class BillingSettingsAdmin(RecordAdmin):
    fieldsets = [
        ("Change requests", {"fields": ["changes_need_approval"]}),
        ("Ledger accounts in the journal", {"fields": ["receivable_account", "revenue_account", "tax_account"]}),
    ]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def get_object(self, request: HttpRequest, object_id: str, from_field: Any = None) -> BillingSettings | None:
        """The defaults stand in for the row until it is first saved."""
        return BillingSettings.current() if object_id == "1" else None

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        require(self.has_view_permission(request))
        return redirect(page_url(BillingSettings()))
