from datetime import timedelta

from django import forms
from django.db.models import Exists, OuterRef, QuerySet

from background.context import Context
from background.process import register
from billing.changes.renewing import renew
from billing.models import Contract
from billing.processes.base import ContractProcess, percent_field, reported


@register
class RenewContracts(ContractProcess):
    name = "renew_contracts"
    label = "Renew Contracts"
    description = "Drafts a renewal of each contract that ends soon, from the day after its end."
    scope_size = 500

    class Parameters(forms.Form):
        days = forms.IntegerField(
            initial=30,
            min_value=0,
            max_value=3660,
            help_text="Renew contracts that end within this many days of the date. Those chosen by name always are.",
        )
        percent = percent_field(initial=0, help_text="Added to the latest prices.")
        length = forms.ChoiceField(initial="months", choices=[("months", "As many months"), ("days", "As many days")])

    def start(self, ctx: Context) -> QuerySet[Contract]:
        # Reaching back as well means that a day on which this did not run loses no renewal.
        window = timedelta(days=ctx.params["days"])
        return Contract.objects.filter(
            ~Exists(Contract.objects.filter(renews=OuterRef("pk"))),
            status__in=[Contract.Status.ACTIVE, Contract.Status.EXPIRED],
            do_not_renew=False,
            end_date__range=(ctx.date - window, ctx.date + window),
        )

    def handle(self, ctx: Context, keys: list[int]) -> None:
        result = renew(keys, percent=ctx.params["percent"], by_months=ctx.params["length"] == "months", actor=ctx.actor)
        ctx.add("renewals", len(reported(ctx, result)))
        for renewal in result.done:
            ctx.add("TCV", renewal.tcv or 0, renewal.currency)
