from django.db.models import QuerySet

from background.context import Context
from background.process import register
from billing.contracts.loading import lock_contracts
from billing.invoicing.totals import recompute_totals
from billing.models import Contract
from billing.processes.base import ContractProcess


@register
class UpdateTotalBilled(ContractProcess):
    name = "update_total_billed"
    label = "Update Total Billed"
    description = "Recomputes the net total billed and the billed-to date of contracts."
    scope_size = 2000

    def start(self, ctx: Context) -> QuerySet[Contract]:
        return Contract.objects.all()

    def handle(self, ctx: Context, keys: list[int]) -> None:
        lock_contracts(keys)
        ctx.add("totals changed", recompute_totals(keys))
