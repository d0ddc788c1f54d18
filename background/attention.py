"""What the engine has left undone, and that waits for a person. An entry goes when its cause does."""

import datetime
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from django.db.models import Case, Exists, OuterRef, QuerySet, When
from django.db.models.functions import Cast
from django.utils import timezone

from background import leftovers, schedule
from background.eligibility import eligible_again
from background.models import Failure, ProcessSettings, Routine, RoutineRun, RoutineStep, Run
from background.process import public_processes

KEYS_LOOKED_AT = 10_000


@dataclass(frozen=True)
class StoppedRoutine:
    routine: Routine
    since: datetime.date
    message: str
    holds_schedules: bool
    routine_run: RoutineRun | None = None
    """The one to resume. Without one, missed days wait to be caught up or skipped."""


def failed_records() -> QuerySet[Failure]:
    """Each record whose latest outcome in a process is a failure, as long as the process would take it again."""
    return Failure.objects.filter(_still_eligible(), process__in=[process.name for process in public_processes()])


def unfinished_runs() -> list[Run]:
    """Failed and aborted runs of which work is left, oldest first."""
    stopped = leftovers.not_done_over().order_by("created_at")
    return [run for run in stopped if leftovers.has_work_left(run, look_at=KEYS_LOOKED_AT)]


def stopped_routines(now: datetime.datetime | None = None) -> list[StoppedRoutine]:
    """What holds the schedules, then each routine that has failed and has not completed for a later date."""
    stopped = []
    if holding := RoutineRun.objects.holding():
        message = f"Schedules are on hold until {holding.routine} for {holding.date} is resumed. {holding.reason}"
        stopped.append(StoppedRoutine(holding.routine, holding.date, message, True, holding))
    elif missed := schedule.long_overdue(now or timezone.now()):
        message = (
            f"Schedules are on hold: {missed.routine} has been due since {missed.date}, and a catch-up of more than "
            f"{schedule.MOST_DAYS_UNASKED} days waits for a person. Check that the server's clock is right."
        )
        stopped.append(StoppedRoutine(missed.routine, missed.date, message, True))
    statuses = RoutineRun.Status
    later = RoutineRun.objects.filter(routine=OuterRef("routine"), date__gt=OuterRef("date"), status=statuses.COMPLETED)
    failed = RoutineRun.objects.filter(~Exists(later), status=statuses.FAILED).select_related("routine")
    for each in failed.order_by("date", "id"):
        if each != holding:
            message = f"{each.routine} for {each.date} has not completed. {each.reason}"
            stopped.append(StoppedRoutine(each.routine, each.date, message, False, each))
    return stopped


def is_scheduled(process: str) -> bool:
    """Whether a routine on schedule runs it."""
    is_off = ProcessSettings.objects.filter(process=process, enabled=False).exists()
    return not is_off and RoutineStep.objects.filter(process=process, routine__enabled=True).exists()


def forget_what_is_mended() -> None:
    leftovers.settle()
    Failure.objects.exclude(_still_eligible()).delete()


def _still_eligible() -> Case:
    alike: dict[Any, list[Run]] = defaultdict(list)
    for run in Run.objects.light().filter(Exists(Failure.objects.filter(run=OuterRef("pk")))):
        alike[run.process, run.date, str(run.params), run.selection_kind, run.routine_run_id is None].append(run)
    cases = []
    for runs in alike.values():
        if (eligible := eligible_again(runs[0])) is not None:
            # In a CASE, so that the key of one process is never read as that of another.
            record = eligible.filter(pk=Cast(OuterRef("key"), eligible.model._meta.pk))
            cases.append(When(run__in=runs, then=Exists(record)))
    return Case(*cases, When(pk=None, then=False), default=True)
