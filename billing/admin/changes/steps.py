"""The buttons and bulk actions that move change requests."""

from datetime import datetime
from typing import Any, NamedTuple

from django import forms
from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpRequest

from background.actors import Actor
from background.admin.access import require
from background.keys import batched
from billing.admin.common.base import MOST_AT_ONCE, actor_of, all_or_nothing, today
from billing.calc.errors import RuleError
from billing.changes import workflow
from billing.models import ChangeRequest

MOST_STEPS_AT_ONCE = 100_000
MOST_FAULTS_SHOWN = 5


def _seen_at(request: HttpRequest) -> datetime | None:
    """When the page that sent this was drawn."""
    try:
        return forms.DateTimeField(required=False).clean(request.POST.get("seen_at"))
    except forms.ValidationError:
        raise RuleError("Open the page again.") from None


class Button(NamedTuple):
    label: str
    step: workflow.Step

    def is_offered(self, change: ChangeRequest, actor: Actor) -> bool:
        try:
            workflow.check_step(self.step, change, actor)
        except RuleError:
            return False
        return True

    def on_one(self, request: HttpRequest, change: ChangeRequest) -> str:
        actor = actor_of(request)
        require(self.step.is_open_to(actor))
        workflow.take_step(self.step, [change.pk], day=today(), actor=actor, seen_at=_seen_at(request)).required()
        return f"{change} {self.step.done}."

    def on_many(self, _: Any, request: HttpRequest, chosen: QuerySet[ChangeRequest]) -> None:
        with all_or_nothing(request):
            ids, actor, faults = (
                list(chosen.values_list("pk", flat=True)[: MOST_STEPS_AT_ONCE + 1]),
                actor_of(request),
                [],
            )
            if len(ids) > MOST_STEPS_AT_ONCE:
                raise RuleError(f"Choose at most {MOST_STEPS_AT_ONCE:,} requests at once.")
            for batch in batched(ids, MOST_AT_ONCE):
                result = workflow.take_step(self.step, batch, day=today(), actor=actor, seen_at=_seen_at(request))
                faults += [f"{ChangeRequest(pk=key)}: {error}" for key, error in result.refused]
            if done := len(ids) - len(faults):
                messages.success(request, f"{done:,} of {len(ids):,} {self.step.done}.")
            for fault in faults[:MOST_FAULTS_SHOWN]:
                messages.error(request, fault)
            if len(faults) > MOST_FAULTS_SHOWN:
                messages.error(request, f"{len(faults) - MOST_FAULTS_SHOWN:,} more were left as they are.")


BUTTONS = {
    "ready": Button("Mark ready", workflow.READY),
    "approve": Button("Approve", workflow.APPROVE),
    "return": Button("Return to draft", workflow.RETURN),
    "reject": Button("Reject", workflow.REJECT),
}
