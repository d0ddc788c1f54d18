from django.db.models import QuerySet

from background.context import Context
from background.process import register
from billing.calc.money import ZERO
from billing.contracts.loading import load_headers
from billing.db.sql import update_rows
from billing.history.trail import record
from billing.models import Contract
from billing.processes.base import ContractProcess, eligible


@register
class ExpireContract(ContractProcess):
    name = "expire_contract"
    label = "Expire Contract"
    description = "Marks active contracts that ended before the date as expired. What they still owe is still billed."

    def start(self, ctx: Context) -> QuerySet[Contract]:
        return Contract.objects.filter(status=Contract.Status.ACTIVE, end_date__lt=ctx.date)

    def handle(self, ctx: Context, keys: list[int]) -> None:
        refusal, ended = "Only an active contract can expire, and this one's status is {status}.", []
        for contract in eligible(ctx, keys, load_headers(keys, lock=True), "active", otherwise=refusal):
            if contract.end and contract.end < ctx.date:
                ended.append(contract.id)
            else:
                ctx.ineligible(
                    contract.id, f"It has not ended before {ctx.date}. To end it early, use a change request."
                )
        update_rows(Contract, "status mrr mrr_changes_on", [(key, "expired", ZERO, None) for key in ended])
        record(ctx.actor, [(key, "Expired") for key in ended])
