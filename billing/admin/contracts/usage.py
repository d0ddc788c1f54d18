from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.utils.html import format_html
from unfold.widgets import UnfoldAdminIntegerFieldWidget

from billing.admin.changes.forms import contract_field
from billing.admin.common import filters
from billing.admin.common.base import actor_of, page_url, today
from billing.admin.common.columns import day_column
from billing.admin.common.lists import BigListAdmin
from billing.admin.common.search import contract_ids, search_by
from billing.admin.files.exports import export_action
from billing.calc.lines import Line
from billing.contracts.loading import LoadedContract, load_contracts
from billing.contracts.usage import add_usage, check_usage
from billing.history.trail import record
from billing.models import ContractLine, Usage
from billing.models.fields import as_validation_error
from billing.templatetags.billing_pages import number


class UsageForm(forms.ModelForm):
    contract = contract_field()
    line_number = forms.IntegerField(
        label="Line",
        required=False,
        widget=UnfoldAdminIntegerFieldWidget,
        help_text="Its number. May be empty if the contract has one usage line.",
    )
    loaded: LoadedContract
    line: Line

    class Meta:
        help_texts = {
            "reference": "Your own id for this record. One id is counted once.",
            "quantity": "A negative quantity corrects earlier usage.",
        }

    def clean(self) -> None:
        super().clean()
        if self.errors:
            return
        contract, chosen = self.cleaned_data["contract"], self.cleaned_data["line_number"]
        self.loaded = load_contracts([contract.pk], lock=True)[contract.pk]
        lines = [line for line in self.loaded.lines if (line.metered if chosen is None else line.number == chosen)]
        if len(lines) != 1:
            metered = ", ".join(str(line.number) for line in self.loaded.lines if line.metered)
            fault = (
                f"Choose one of the usage lines of {contract}: {metered}."
                if metered
                else f"{contract} has no usage line."
            )
            raise forms.ValidationError({"line_number": fault})
        self.line = lines[0]
        with as_validation_error():
            check_usage(self.line, self.cleaned_data["date"])


@admin.register(Usage)
class UsageAdmin(BigListAdmin):
    list_display = ("reference", "of_line", day_column("date", "date"), "used")
    list_prefetch = ("line__contract", "line__product")
    list_filter = (filters.UsageOfContract,)
    search_fields = ["reference"]
    search_help_text = "Usage ID or contract"
    actions = [export_action("usage")]
    add_fieldsets = [(None, {"fields": ["contract", "line_number", "date", "quantity", "reference"]})]
    fields = ("reference", "of_line", "date", "used")

    @admin.display(description="contract line", ordering="line__contract__reference")
    def of_line(self, usage: Usage) -> str:
        line = usage.line
        link = '<a href="{}">{}</a> · {} · {}'
        return format_html(link, page_url(line.contract), line.contract, line, line.description or line.product.name)

    @admin.display(description="quantity", ordering="quantity")
    def used(self, usage: Usage) -> str:
        return number(usage.quantity)

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> tuple[str, ...]:
        return self.fields if obj else ()

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        return super().get_form(request, obj, change, **kwargs, **({} if obj else {"form": UsageForm}))

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        return {"date": today(), **super().get_changeform_initial_data(request)}

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    has_delete_permission = has_change_permission

    def why_fixed(self, record: Usage) -> str:
        return "Usage is never changed. Add a record with a negative quantity to correct it."

    def search(self, request: HttpRequest, records: QuerySet[Usage], term: str) -> QuerySet[Usage]:
        def also() -> Q:
            lines = ContractLine.objects.filter(contract__in=contract_ids(request, term), billing_type="usage")
            return Q(line__in=list(lines.values_list("pk", flat=True)))

        return search_by(request, records, "reference", term, also=also)

    def save_model(self, request: HttpRequest, obj: Usage, form: UsageForm, change: bool) -> None:
        add_usage([(obj.reference, form.loaded, form.line, obj.date, obj.quantity)])
        obj.pk = Usage.objects.get(reference=obj.reference).pk
        what = f"Usage {obj} of {number(obj.quantity)} on {obj.date} added to line {form.line.number}"
        record(actor_of(request), [(form.loaded.id, what)])
