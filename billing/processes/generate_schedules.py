from django import forms
from django.db.models import QuerySet

from background.context import Context
from background.process import Mode, register
from billing.calc.terms import add_months
from billing.contracts.figures import advance_mrr
from billing.contracts.loading import load_contracts
from billing.contracts.schedules import extend_schedules
from billing.models import Contract
from billing.processes.base import ContractProcess, eligible, months_field


@register
class GenerateSchedules(ContractProcess):
    name = "generate_schedules"
    label = "Generate Schedules"
    description = "Makes one schedule a period, from where a contract's schedules stop to the horizon."
    modes = (Mode.QUEUEABLE,)
    scope_size = 500

    class Parameters(forms.Form):
        months = months_field()

    def start(self, ctx: Context) -> QuerySet[Contract]:
        return Contract.objects.filter(status=Contract.Status.ACTIVE)

    def handle(self, ctx: Context, keys: list[int]) -> None:
        refusal = "Only an active contract gets schedules, and this one's status is {status}."
        contracts = eligible(ctx, keys, load_contracts(keys, lock=True), "active", otherwise=refusal)
        horizon = add_months(ctx.date, ctx.params["months"])
        added = extend_schedules([(contract, horizon) for contract in contracts])
        advance_mrr(contracts, ctx.date)
        for contract in contracts:
            if not added.get(contract.id):
                ctx.skip(contract.id, f"It has all its schedules up to {horizon}.")
        ctx.add("schedules", sum(added.values()))
