from collections.abc import Mapping
from typing import Any

from django import forms
from django.db.models import BigIntegerField, Case, Exists, F, OuterRef, QuerySet, When

from background.context import Context
from background.errors import Refused
from background.process import Mode, register
from background.selection import Selection
from billing.calc.errors import RuleError
from billing.catalogue.tax_table import TaxTable
from billing.contracts.billed import histories_around, load_entries
from billing.invoicing.breakdown import tax_left
from billing.invoicing.crediting import NothingLeft, check_creditable, conversions, mirror
from billing.invoicing.documents import lock_with_contracts
from billing.invoicing.drafts import add_up, save_drafts
from billing.models import Document
from billing.models.fields import LONGEST_REASON
from billing.processes.base import DocumentProcess, eligible, report_drafts


@register
class ConvertInvoice(DocumentProcess):
    name = "convert_invoice"
    label = "Convert Invoice"
    description = "Drafts a credit note for all that is left of a complete invoice."
    list_view_mode = Mode.BATCH
    needs_selection = True
    scope_size = 500
    # Where two invoices hold entries of one period, what is left of the first depends on the second.
    keep_together = Case(
        When(account__consolidate=True, then=-F("account_id")), default=F("contract_id"), output_field=BigIntegerField()
    )

    class Parameters(forms.Form):
        reason = forms.CharField(required=False, max_length=LONGEST_REASON, help_text="Printed on the credit note.")
        rebill = forms.BooleanField(
            required=False,
            initial=False,
            help_text="Bill the periods again once the credit note is complete. Otherwise they are credited for good.",
        )

    def selection_from(self, options: Mapping[str, Any]) -> Selection | None:
        if not options.get("document") and not options.get("all"):
            raise Refused("Name the invoices to credit with --document, or add --all to credit every one selected.")
        return super().selection_from(options)

    def start(self, ctx: Context) -> QuerySet[Document]:
        invoices = Document.objects.filter(type=Document.Type.INVOICE, status=Document.Status.COMPLETE)
        return invoices.exclude(Exists(conversions().filter(credits=OuterRef("pk"))))

    def handle(self, ctx: Context, keys: list[int]) -> None:
        headers, contracts = lock_with_contracts(keys)
        refusal = "Only a complete invoice can be converted, and this one's status is {status}."
        invoices = eligible(ctx, keys, headers, "complete", otherwise=refusal)
        converted = {note.credits_id: note for note in conversions().filter(credits__in=keys)}
        entries = load_entries(invoice.id for invoice in invoices)
        every_entry = [entry for listed in entries.values() for entry in listed]
        histories = histories_around(every_entry)
        left = tax_left(every_entry, histories)
        metered = {line.id for contract in contracts.values() for line in contract.lines if line.metered}
        drafts = []
        for invoice in invoices:
            if invoice.id in converted:
                ctx.ineligible(invoice.id, f"It has already been converted: see {converted[invoice.id]}.")
                continue
            try:
                check_creditable(invoice, ctx.date)
                drafts.append(
                    mirror(invoice, entries[invoice.id], histories, left, metered=metered, day=ctx.date, **ctx.params)
                )
            except NothingLeft as error:
                ctx.ineligible(invoice.id, str(error))
            except RuleError as error:
                ctx.reject(invoice.id, str(error))
        add_up(drafts, histories)
        save_drafts(drafts, TaxTable(), ctx.actor)
        report_drafts(ctx, drafts)
