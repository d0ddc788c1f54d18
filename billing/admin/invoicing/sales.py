"""The “New invoice” page, for a one-off sale."""

from typing import Any
from uuid import uuid4

from django import forms
from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from billing.admin.common.base import RecordAdmin, actor_of, show_on_form, today
from billing.admin.common.inlines import LineForm, LineInline, rows_after
from billing.admin.common.widgets import CodeField, DateInput, NamedSelect
from billing.admin.invoicing.dated import DatedForm
from billing.calc.errors import RuleError
from billing.catalogue.parties import currency_of
from billing.contracts.loading import line_of
from billing.invoicing.sales import Sale, draft_sale
from billing.models import Company, Contract, ContractLine
from billing.models.contracts import SALE
from billing.models.fields import IN_CALENDAR

SHARED = ("account", "company", "currency", "purchase_order")
OF_A_LINE = ("product", "quantity", "unit_price", "discount_percent", "tax_codes", "description")


class SaleForm(DatedForm, forms.ModelForm):
    due_date = forms.DateField(
        required=False, validators=IN_CALENDAR, widget=DateInput, help_text="Empty: by the account's payment terms."
    )
    key = forms.UUIDField(widget=forms.HiddenInput)

    class Meta:
        field_classes = {"currency": CodeField}
        help_texts = {"purchase_order": ""}

    def shown_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in (*SHARED, "date", "due_date")]


class SaleLineForm(LineForm):
    folded = ("start_date", "end_date")

    class Meta:
        labels = {"start_date": "Supplied from", "end_date": "Supplied to"}
        help_texts = {"description": "", "start_date": "Empty: the invoice's date."}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["start_date"].required, self.fields["unit_price"].required = False, True
        self.fields["tax_codes"].help_text = "Empty: the usual."


class SaleLines(LineInline):
    model = ContractLine
    form = SaleLineForm
    fields = (*OF_A_LINE, *SaleLineForm.folded)
    autocomplete_fields = ("product",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[ContractLine]:
        return ContractLine.objects.none()


def sale_view(admin: RecordAdmin, request: HttpRequest) -> HttpResponse:
    """With ?like=DOCUMENT, it starts as a copy of that sale."""
    posted = request.POST if request.method == "POST" else None
    shared, lines = ({}, []) if posted else _start(request)
    form_class = admin.admin_site.get_model_admin(Contract).get_form(request, form=SaleForm, fields=SHARED)
    form: Any = form_class(posted, initial=shared)
    inline = SaleLines(Contract, admin.admin_site)
    formset_class = inline.get_formset(request, extra=len(lines) or 1)
    formset = formset_class(request=request, data=posted, prefix="lines", initial=lines)
    if all([form.is_valid(), formset.is_valid()]):
        try:
            draft_id = draft_sale(_sale_from(form, formset), actor_of(request))
        except RuleError as error:
            show_on_form(error, form, [formset])
        else:
            messages.success(request, "The invoice is drafted. Complete it to give it a number.")
            return redirect("admin:billing_document_change", draft_id)
    return admin.page(
        request,
        "admin/billing/document/sale.html",
        title="New invoice",
        form=form,
        inline_admin_formset={"formset": formset, "opts": ContractLine._meta},
        media=admin.media + form.media + formset.media + NamedSelect({}).media,
    )


def _start(request: HttpRequest) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    shared: dict[str, Any] = {"date": today(), "key": uuid4(), "account": request.GET.get("account")}
    like = request.GET.get("like", "")
    if like.isdecimal() and (model := Contract.objects.filter(status=SALE, documents=int(like[:18])).first()):
        lines = model.lines.order_by("number").values(*OF_A_LINE)
        return shared | forms.model_to_dict(model, SHARED), list(map(dict, lines))
    if company := Company.objects.order_by("id").first():
        shared |= {"company": company.pk, "currency": company.currency or currency_of(company.country, today())}
    return shared, []


def _sale_from(form: forms.Form, formset: Any) -> Sale:
    given, lines = form.cleaned_data, []
    for number, (line, row) in enumerate(rows_after([formset], []), 1):
        row.part = line.number = number
        line.start_date = line.start_date or given["date"]
        lines.append(line_of(line, given["currency"], None))
    own = {name: given[name] for name in ("currency", "date", "due_date", "purchase_order", "key")}
    return Sale(company_id=given["company"].pk, account_id=given["account"].pk, lines=lines, **own)
