from django.db.models import QuerySet

from background.context import Context
from background.process import Mode, register
from billing.changes.applying import apply_requests
from billing.models import ChangeRequest, Contract
from billing.processes.base import ContractProcess, report_drafts, reported
from billing.processes.dated import DatedProcess


@register
class ApplyChangeRequests(DatedProcess, ContractProcess):
    """Its records are contracts, each of which has at most one open request."""

    name = "apply_change_requests"
    label = "Apply Change Requests"
    description = "Applies ready change requests, and drafts credit notes for time billed at the old terms."
    modes = (Mode.QUEUEABLE,)
    scope_size = 500

    def start(self, ctx: Context) -> QuerySet[Contract]:
        return Contract.objects.filter(change_requests__status=ChangeRequest.Status.READY)

    def handle(self, ctx: Context, keys: list[int]) -> None:
        result = apply_requests(keys, day=ctx.date, actor=ctx.actor)
        ctx.add("change requests", len(reported(ctx, result)))
        if result.discarded:
            ctx.add("drafts discarded", len(result.discarded))
        report_drafts(ctx, result.credit_notes)
