from django.db.models import Count, F, QuerySet

from background.context import Context
from background.process import Mode, register
from billing.calc.errors import RuleError
from billing.changes.applying import AppliedChange, apply_all
from billing.changes.proposals import Proposals, lines_of_requests
from billing.invoicing.documents import lock_with_drafts
from billing.models import BillingSettings, ChangeRequest, Contract, Usage
from billing.processes.base import ContractProcess, report_drafts


@register
class ApplyChangeRequests(ContractProcess):
    """Its records are contracts, each of which has at most one open request."""

    name = "apply_change_requests"
    label = "Apply Change Requests"
    description = "Applies ready change requests, and drafts credit notes for time billed at the old terms."
    modes = (Mode.QUEUEABLE,)
    scope_size = 500

    def start(self, ctx: Context) -> QuerySet[Contract]:
        return Contract.objects.filter(change_requests__status=ChangeRequest.Status.READY)

    def handle(self, ctx: Context, keys: list[int]) -> None:
        contracts = lock_with_drafts(keys)
        requests = _ready_requests(ctx, keys)
        rows = lines_of_requests(requests)
        proposals = Proposals(keys, [row for listed in rows.values() for row in listed], ctx.date)
        applications = []
        for request in requests:
            contract, renewal = contracts[request.contract_id], proposals.renewals.get(request.contract_id)
            try:
                outcome = proposals.outcome(contract, request.end_date, rows[request.pk])
            except RuleError as error:
                ctx.reject(contract.id, str(error))
                continue
            application = AppliedChange(request, contract, outcome, renewal)
            applications.append(application)
            if renewal and not application.withdraws_renewal:
                ctx.warn(
                    contract.id, f"Its renewal {renewal.reference} was made before this change, and stays as it is."
                )
        credit_notes, discarded = apply_all(applications, contracts, day=ctx.date, actor=ctx.actor)
        shortened = [application.contract.id for application in applications if application.moved]
        stranded = Usage.objects.filter(line__contract__in=shortened, date__gt=F("line__end_date"))
        for key, count in stranded.values_list("line__contract").annotate(Count("id")):
            ctx.warn(key, f"Usage records dated after the new end, which are not billed: {count:,}.")
        ctx.add("change requests", len(applications))
        if discarded:
            ctx.add("drafts discarded", len(discarded))
        report_drafts(ctx, credit_notes)


def _ready_requests(ctx: Context, keys: list[int]) -> list[ChangeRequest]:
    needs_approval = BillingSettings.current().changes_need_approval
    found = ChangeRequest.objects.filter(contract__in=keys, status=ChangeRequest.Status.READY)
    by_contract, ready = {request.contract_id: request for request in found}, []
    for key in keys:
        if not (request := by_contract.get(key)):
            ctx.ineligible(key, "It has no change request that is ready.")
        elif needs_approval and not request.approved_by:
            ctx.reject(key, "Its change request waits for a second user's approval.")
        else:
            ready.append(request)
    return ready
