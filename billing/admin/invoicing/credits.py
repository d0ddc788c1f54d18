"""The form for crediting part of an invoice."""

from decimal import Decimal
from typing import Any

from django import forms
from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from unfold.widgets import UnfoldAdminTextInputWidget

from billing.admin.common.base import RecordAdmin, actor_of, page_url, today
from billing.admin.invoicing.dated import DatedForm
from billing.calc.entries import Entry
from billing.calc.errors import RuleError
from billing.calc.money import ZERO, currency_places
from billing.invoicing.crediting import check_creditable, credit_part, left_of
from billing.invoicing.documents import lock_with_contracts
from billing.models import ContractLine, Document
from billing.models.fields import LONGEST_REASON


class CreditForm(DatedForm):
    reason = forms.CharField(
        max_length=LONGEST_REASON, widget=UnfoldAdminTextInputWidget, help_text="Printed on the credit note."
    )
    # What was left when the form was opened, so that sending it twice credits once.
    left = forms.DecimalField(widget=forms.HiddenInput)

    def __init__(self, data: Any, invoice: Document) -> None:
        self.entries = left_of(invoice.pk)
        self.left_now = sum((left for _, left in self.entries), ZERO)
        super().__init__(data, initial={"date": max(today(), invoice.date), "left": self.left_now})
        places = currency_places(invoice.currency)
        for entry, _ in self.entries:
            self.fields[f"line_{entry.id}"] = forms.DecimalField(required=False, max_digits=20, decimal_places=places)

    def rows(self) -> list[tuple[Entry, str, Decimal, forms.BoundField]]:
        lines = ContractLine.objects.filter(id__in={entry.line_id for entry, _ in self.entries})
        contracts = dict(lines.values_list("id", "contract__reference"))
        return [(entry, contracts[entry.line_id], left, self[f"line_{entry.id}"]) for entry, left in self.entries]

    def amounts(self) -> dict[int, Decimal]:
        given = {entry.id: self.cleaned_data[f"line_{entry.id}"] for entry, _ in self.entries}
        return {entry_id: amount for entry_id, amount in given.items() if entry_id and amount}

    def clean_left(self) -> Decimal:
        if self.cleaned_data["left"] != self.left_now:
            self.data = self.data.copy()  # type: ignore[attr-defined]
            self.data["left"] = self.left_now
            self.add_error(None, "The invoice was credited since this form was opened. Check what is left now.")
        return self.left_now


@transaction.atomic
def credit_view(admin: RecordAdmin, request: HttpRequest, invoice: Document) -> HttpResponse:
    try:
        check_creditable(invoice, invoice.date)
    except RuleError as error:
        messages.error(request, str(error))
        return redirect(page_url(invoice))
    if request.method == "POST":
        lock_with_contracts([invoice.pk])
    form = CreditForm(request.POST or None, invoice)
    if form.is_valid():
        day, reason = form.cleaned_data["date"], form.cleaned_data["reason"]
        try:
            note_id = credit_part(invoice.pk, form.amounts(), day=day, reason=reason, actor=actor_of(request))
        except RuleError as error:
            form.add_error(None, str(error))
        else:
            messages.success(request, "The credit note is drafted. Complete it to give it a number.")
            return redirect("admin:billing_document_change", note_id)
    template = "admin/billing/document/credit.html"
    return admin.page(request, template, title=f"Credit part of {invoice}", original=invoice, form=form)
