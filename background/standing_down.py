"""Stopping all work at once, for when the database no longer knows what has been done."""

from typing import NamedTuple

from django.db import transaction

from background import locks, runs
from background.actors import Actor
from background.models import Routine, Run


class StoodDown(NamedTuple):
    aborted: list[Run]
    switched_off: list[Routine]


def stand_down(*, actor: Actor) -> StoodDown:
    """Abort every run that is waiting or under way, and take every routine off its schedule."""
    with transaction.atomic():
        locks.lock_scheduling()
        aborted = [run for run in Run.objects.light().unfinished().order_by("created_at") if run.can_abort]
        for run in aborted:
            runs.abort(run, actor=actor)
        scheduled = list(Routine.objects.filter(enabled=True))
        for routine in scheduled:
            routine.enabled, routine.next_date = False, None
            routine.save(update_fields=["enabled", "next_date"])
    return StoodDown(aborted, scheduled)
