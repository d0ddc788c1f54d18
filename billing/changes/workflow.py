"""The life of a change request up to its application: draft, ready, approved or rejected."""

from collections.abc import Callable, Sequence
from datetime import date
from typing import Any, NamedTuple

from django.db import transaction

from background.actors import Actor
from billing.calc.changes import Outcome
from billing.calc.errors import RuleError
from billing.changes.proposals import Proposals, effect_of, lines_of_requests
from billing.contracts.billed import kept_policies
from billing.contracts.loading import LoadedContract, load_contracts, lock_contracts
from billing.history.trail import record
from billing.models import ChangeLine, ChangeRequest

Status = ChangeRequest.Status


def save_ready(requests: Sequence[tuple[ChangeRequest, Sequence[ChangeLine]]], actor: Actor) -> None:
    """Save new requests, which Proposals has passed, as ready. Their contracts must be locked."""
    for request, rows in requests:
        request.status, request.prepared_by, request.created_run = Status.READY, actor.name, actor.run_id
        for row in rows:
            row.request = request
    ChangeRequest.objects.bulk_create(request for request, _ in requests)
    ChangeLine.objects.bulk_create(row for _, rows in requests for row in rows)
    record(actor, [(request.contract_id, f"{request} made ready") for request, _ in requests])


def expected_effect(request: ChangeRequest, day: date) -> dict[str, Any]:
    """Before and after, were it applied on this day. Raises RuleError if it could not be."""
    contract, outcome = _feasibility([request], day)(request)
    return effect_of(contract, outcome, kept_policies([*contract.lines, *outcome.lines]))


def _check_status(request: ChangeRequest, allowed: Sequence[str]) -> None:
    if request.status not in allowed:
        raise RuleError(f"{request} is {request.status}, and this needs it to be {' or '.join(allowed)}.")


class Step(NamedTuple):
    """A move that users make, on one request or on many."""

    done: str
    allowed: Sequence[str]
    values: Callable[[Actor], dict[str, str]]


READY = Step("made ready", [Status.DRAFT], lambda actor: {"status": Status.READY, "prepared_by": actor.name})
APPROVE = Step("approved", [Status.READY], lambda actor: {"approved_by": actor.name})
# Only a draft can be edited, so an approval never outlives an edit.
RETURN = Step("returned to draft", [Status.READY], lambda actor: {"status": Status.DRAFT, "approved_by": ""})
REJECT = Step("rejected", ChangeRequest.OPEN, lambda actor: {"status": Status.REJECTED})


@transaction.atomic
def take_step(step: Step, request_ids: Sequence[int], *, day: date, actor: Actor) -> dict[ChangeRequest, str]:
    """Move those requests that can be moved. Returns the others, each with the reason."""
    chosen = ChangeRequest.objects.filter(id__in=request_ids).defer("effect")
    lock_contracts(chosen.values_list("contract", flat=True))
    requests, faults = list(chosen.order_by("id")), {}
    check = _feasibility(requests, day) if step is READY else None
    for request in requests:
        try:
            _check_status(request, step.allowed)
            if step is APPROVE:
                _check_approver(request, actor)
            if check:
                check(request)
        except RuleError as error:
            faults[request] = str(error)
    moved = [request for request in requests if request not in faults]
    ChangeRequest.objects.filter(id__in=[request.pk for request in moved]).update(**step.values(actor))
    record(actor, [(request.contract_id, f"{request} {step.done}") for request in moved])
    return faults


def _check_approver(request: ChangeRequest, actor: Actor) -> None:
    if request.approved_by:
        raise RuleError(f"{request.approved_by} has already approved this request.")
    if not actor.name or actor.name == request.prepared_by:
        raise RuleError("A second user must approve this request: you prepared it.")


def _feasibility(
    requests: Sequence[ChangeRequest], day: date
) -> Callable[[ChangeRequest], tuple[LoadedContract, Outcome]]:
    """A judge of these requests, which raises RuleError for one that could not be applied on the day."""
    contracts, rows = load_contracts(request.contract_id for request in requests), lines_of_requests(requests)
    proposals = Proposals(contracts, [row for listed in rows.values() for row in listed], day)

    def judge(request: ChangeRequest) -> tuple[LoadedContract, Outcome]:
        contract = contracts[request.contract_id]
        return contract, proposals.outcome(contract, request.end_date, rows[request.pk])

    return judge
