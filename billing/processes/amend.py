from django import forms
from django.db.models import QuerySet

from background.context import Context
from background.process import Mode, register
from billing.changes.amending import PriceMove, amend_prices
from billing.models import Contract
from billing.models.fields import IN_CALENDAR
from billing.processes.base import ContractProcess, percent_field, reported


@register
class AmendPrices(ContractProcess):
    name = "amend_prices"
    label = "Amend Prices"
    description = "Makes ready change requests that move prices by a percentage. Apply Change Requests applies them."
    modes = (Mode.QUEUEABLE,)
    needs_selection = True
    scope_size = 500

    class Parameters(forms.Form):
        percent = percent_field(help_text="Such as 3.5 for a rise, or -10 for a cut.")
        effective_date = forms.DateField(required=False, validators=IN_CALENDAR, help_text="Empty: the run's date.")
        rounding = forms.ChoiceField(
            initial="none",
            choices=[("none", "None"), ("currency", "To the currency's places"), ("whole", "To whole amounts")],
        )
        timing = forms.ChoiceField(
            initial="immediately",
            choices=[("immediately", "On that date"), ("next_period", "From the first unbilled period on or after it")],
        )
        again = forms.BooleanField(
            required=False, initial=False, help_text="Also where this percentage has been asked for from that date."
        )

    def start(self, ctx: Context) -> QuerySet[Contract]:
        return Contract.objects.filter(status=Contract.Status.ACTIVE)

    def handle(self, ctx: Context, keys: list[int]) -> None:
        params = ctx.params
        effective, next_period = params["effective_date"] or ctx.date, params["timing"] == "next_period"
        move = PriceMove(params["percent"], effective, params["rounding"], next_period, params["again"])
        ctx.add("change requests", len(reported(ctx, amend_prices(keys, move, day=ctx.date, actor=ctx.actor))))
