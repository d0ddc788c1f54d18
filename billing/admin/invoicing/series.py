from collections.abc import Sequence
from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest

from background.actors import Actor
from billing.admin.common.base import RecordAdmin, today
from billing.calc.numbering import document_number
from billing.invoicing.series import save_series, why_fixed
from billing.models import NumberSeries


class SeriesForm(forms.ModelForm):
    class Meta:
        help_texts = {"type": "A new series takes over from the company's current one for this type."}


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
        return why_fixed(record)

    def save(self, form: Any, formsets: Sequence[Any], actor: Actor) -> None:
        save_series(form.instance, actor)
