from datetime import timedelta

from django import forms
from django.db.models import Max, Q, QuerySet

from background.context import Context
from background.models import Run, Status
from background.process import register
from background.selection import SelectionKind
from billing.changes.renewing import renew, unrenewed
from billing.models import Contract
from billing.processes.base import ContractProcess, percent_field, reported


@register
class RenewContracts(ContractProcess):
    name = "renew_contracts"
    label = "Renew Contracts"
    description = "Drafts a renewal of each contract that ends soon. An automatic one is activated when its day comes."
    scope_size = 500

    class Parameters(forms.Form):
        days = forms.IntegerField(
            initial=30,
            min_value=0,
            max_value=3660,
            help_text="Renew contracts that end within this many days of the date. Those that you choose always are.",
        )
        percent = percent_field(
            initial=0, help_text="Added to the latest prices, where a contract has no uplift of its own."
        )
        length = forms.ChoiceField(initial="months", choices=[("months", "As many months"), ("days", "As many days")])

    def start(self, ctx: Context) -> QuerySet[Contract]:
        if ctx.from_list_view:  # "Select all" means what the list shows.
            return unrenewed()
        window = timedelta(days=ctx.params["days"])
        # Reaching back to the last run means that the days on which this did not run lose no renewal.
        earlier = Run.objects.filter(process=self.name, selection_kind=SelectionKind.EVERYTHING, preview=False)
        last = earlier.filter(status=Status.COMPLETED, date__lte=ctx.date).aggregate(last=Max("date"))["last"]
        since = (last or ctx.date) - window
        in_time = Q(auto_renew=True) | Q(renewal_date__gte=since) | Q(renews__isnull=False, activated_on__gte=since)
        return unrenewed().filter(in_time, renewal_date__lte=ctx.date + window)

    def handle(self, ctx: Context, keys: list[int]) -> None:
        result = renew(keys, percent=ctx.params["percent"], by_days=ctx.params["length"] == "days", actor=ctx.actor)
        ctx.add("renewals", len(reported(ctx, result)))
        for renewal in result.done:
            ctx.add("TCV", renewal.tcv or 0, renewal.currency)
