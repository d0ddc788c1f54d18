from collections.abc import Sequence
from itertools import count
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import URLPattern
from django.utils.html import format_html
from unfold.forms import PaginationInlineFormSet

from billing.admin.common.base import RecordAdmin, page_url, today
from billing.admin.common.inlines import TableInline
from billing.admin.common.widgets import READ_AS_NUMBERS, CodeField
from billing.admin.files.exports import export_action
from billing.calc.pricing import Structure, Tier, check_structure
from billing.contracts.figures import refresh_drafts
from billing.contracts.loading import lock_contracts
from billing.models import (
    ChangeLine,
    ChangeRequest,
    ContractLine,
    DocumentTax,
    Pricing,
    PricingTier,
    Product,
    TaxCode,
    TaxRate,
)
from billing.models.fields import REFERENCE_LENGTH, as_validation_error
from billing.templatetags.billing_pages import day, money, number


@admin.register(Product)
class ProductAdmin(RecordAdmin):
    list_display = fields = ("name", "reference", "revenue_account")
    search_fields = ["name", "reference"]
    ordering = ["reference"]
    actions = [export_action("products")]


class TaxRateInline(TableInline):
    model = TaxRate
    fields = ("valid_from", "rate", "category")
    verbose_name, verbose_name_plural = "rate", "Rates"


@admin.register(TaxCode)
class TaxCodeAdmin(RecordAdmin):
    list_display = ("code", "name", "rate_today", "next_rate", "ledger_account")
    search_fields = ["code", "name"]
    ordering = ["code"]
    actions = [export_action("tax_codes")]
    fields = ("code", "name", "exemption_reason", "ledger_account")
    inlines = [TaxRateInline]

    def get_queryset(self, request: HttpRequest) -> QuerySet[TaxCode]:
        return super().get_queryset(request).prefetch_related("rates")

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> tuple[str, ...]:
        return ("code",) if obj else ()

    def rate_today(self, code: TaxCode) -> str:
        begun = [rate for rate in code.rates.all() if rate.valid_from <= today()]
        return f"{number(begun[-1].rate)}% · {begun[-1].get_category_display()}" if begun else "None in force"

    def next_rate(self, code: TaxCode) -> str:
        coming = (rate for rate in code.rates.all() if rate.valid_from > today())
        return next((f"{number(rate.rate)}% from {day(rate.valid_from)}" for rate in coming), "–")

    def users_of(self, records: Sequence[TaxCode]) -> list[str]:
        """These name a code by its text, so no foreign key protects it."""
        codes = [record.code for record in records]
        users: dict[str, QuerySet[Any]] = {
            "contract lines": ContractLine.objects.filter(tax_codes__overlap=codes),
            "change requests": ChangeLine.objects.filter(
                tax_codes__overlap=codes, request__status__in=ChangeRequest.OPEN
            ),
            "documents": DocumentTax.objects.filter(code__in=codes),
        }
        return next(([kind] for kind, found in users.items() if found.exists()), [])


class PricingForm(forms.ModelForm):
    class Meta:
        field_classes = {"currency": CodeField}
        help_texts = {
            "model": "Tiered prices each band. Volume prices every unit at the tier of the total. "
            "Package rounds up to whole packages, and has one price.",
            "package_size": "Package pricing only.",
            "free_units": "Package pricing only.",
        }


class TierFormSet(PaginationInlineFormSet):
    def clean(self) -> None:
        super().clean()
        if any(self.errors):
            return
        kept = [form.instance for form in self.forms if form.cleaned_data and not form.cleaned_data.get("DELETE")]
        tiers, pricing = tuple(Tier(tier.up_to, tier.unit_price, tier.flat_fee) for tier in kept), self.instance
        with as_validation_error():
            check_structure(
                Structure(0, pricing.reference, pricing.currency, pricing.model, tiers, pricing.package_size)
            )

    def save(self, commit: bool = True) -> list[PricingTier]:
        # Saved one by one, a tier could take a bound that another has yet to give up.
        moved = [form.instance.pk for form in self.initial_forms if "up_to" in form.changed_data]
        PricingTier.objects.filter(pk__in=moved).delete()
        return super().save(commit)


class TierInline(TableInline):
    model = PricingTier
    formset = TierFormSet
    fields = ("up_to", "unit_price", "flat_fee")


@admin.register(Pricing)
class PricingAdmin(RecordAdmin):
    list_display = ("reference", "model", "currency", "prices")
    list_filter = ("model",)
    search_fields = ["reference"]
    ordering = ["reference"]
    actions = [export_action("pricing")]
    form = PricingForm
    fields = ("reference", "currency", "model", "package_size", "free_units")
    readonly_preprocess_fields = READ_AS_NUMBERS
    inlines = [TierInline]
    change_form_outer_before_template = "admin/billing/parts/pricing_lock.html"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Pricing]:
        return super().get_queryset(request).prefetch_related("tiers")

    def get_urls(self) -> list[URLPattern]:
        return [self.step_url("copy", "billing.add_pricing", self.copy), *super().get_urls()]

    def prices(self, pricing: Pricing) -> str:
        return " · ".join(
            money(tier.unit_price, pricing.currency) + (f" up to {number(tier.up_to)}" if tier.up_to else "")
            for tier in pricing.tiers.all()
        )

    def why_fixed(self, record: Pricing) -> str:
        # Django asks for every row and button of the page.
        if "locked" not in vars(record):
            vars(record)["locked"] = record.pk and record.is_locked()
        return "A pricing structure in use cannot change. Make a copy of it." if vars(record)["locked"] else ""

    def _drafts_using(self, records: Sequence[Pricing]) -> list[int]:
        lines = ContractLine.objects.filter(pricing__in=records, contract__status="draft")
        return list(lines.values_list("contract", flat=True).distinct())

    def lock(self, records: Sequence[Pricing]) -> None:
        """Its drafts too, or one could be activated at prices that are about to change."""
        lock_contracts(self._drafts_using([record for record in records if not self.why_fixed(record)]))
        super().lock(records)

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        refresh_drafts(self._drafts_using([form.instance]))

    def copy(self, request: HttpRequest, original: Pricing) -> str:
        stem = original.reference.partition("~")[0][: REFERENCE_LENGTH - 10]
        references = (f"{stem}-{serial}" for serial in count(2))
        copy = Pricing.objects.create(
            reference=next(name for name in references if not Pricing.objects.filter(reference=name).exists()),
            **{name: getattr(original, name) for name in self.fields if name != "reference"},
        )
        PricingTier.objects.bulk_create(
            PricingTier(pricing=copy, **tier) for tier in original.tiers.values(*Tier._fields)
        )
        self.log_addition(request, copy, f"Copied from {original}")
        return format_html('Copied. <a class="tr-link" href="{}">Edit {}</a>', page_url(copy), copy)
