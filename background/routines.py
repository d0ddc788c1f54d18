"""Runs a routine's steps one after another, once per business date, by hand or on schedule."""

import datetime
from typing import Any

from django.db import transaction
from django.db.models import Max
from django.utils import timezone

from background import locks, run_log, runs
from background.actors import Actor, ActorKind
from background.errors import Refused, Unavailable
from background.models import Routine, RoutineRun, Run, Status
from background.selection import Selection

ONE_DAY = datetime.timedelta(days=1)


def open_date(today: datetime.date) -> datetime.date:
    """The business date: the day after the last one closed, but never ahead of the calendar."""
    closed = RoutineRun.objects.filter(routine__closes_date=True, status=RoutineRun.Status.COMPLETED)
    last = closed.filter(date__lte=today).aggregate(last=Max("date"))["last"]
    return min(last + ONE_DAY, today) if last else today


def start(
    routine: Routine,
    *,
    date: datetime.date,
    today: datetime.date,
    actor: Actor | None = None,
    allow_future: bool = False,
) -> RoutineRun:
    """Start a routine for a date, or resume it at the step where it failed on that date."""
    if date > today and not allow_future:
        raise Refused(f"{date} is in the future, and only the run_routine command runs ahead of the calendar.")
    runs.check_date(date)
    actor = actor or Actor.of_command()
    with transaction.atomic():
        locks.lock_scheduling()
        steps = list(routine.steps.values("process", "params", "select_all"))
        routine_run, created = RoutineRun.objects.get_or_create(
            routine=routine, date=date, defaults={"steps_left": steps, "actor": actor}
        )
        if not created:
            if routine_run.status != RoutineRun.Status.FAILED:
                raise Refused(f"{routine} runs once a date, and for {date} it is already {routine_run.status}.")
            # The steps as they stand now, since mending one may be how the failure was dealt with.
            routine_run.steps_left = _not_yet_done(steps, routine_run.steps_done)
            routine_run.status, routine_run.finished_at, routine_run.actor = RoutineRun.Status.RUNNING, None, actor
        _submit_next_step(routine_run)
    return routine_run


def advance(routine_run_id: int) -> None:
    """Called as a run ends. A step is over when its run and all that followed on from it are."""
    locks.lock_scheduling()
    routine_run = RoutineRun.objects.get(pk=routine_run_id)
    assert routine_run.step_run is not None
    family = list(Run.objects.family(routine_run.step_run))
    if not all(run.is_finished for run in family):
        return
    if stopped := next((run for run in family if run.status != Status.COMPLETED), None):
        _end(routine_run, RoutineRun.Status.FAILED, f"Stopped at {stopped}: {stopped.message}")
    else:
        routine_run.steps_done.append(routine_run.steps_left.pop(0)["process"])
        _submit_next_step(routine_run)


def start_due(now: datetime.datetime) -> RoutineRun | None:
    """Start the routine that has been due longest, unless one is running. Missed days thus come in order."""
    wall_clock = timezone.make_naive(now)
    Routine.objects.filter(enabled=False, next_date__isnull=False).update(next_date=None)
    Routine.objects.filter(enabled=True, next_date=None).update(next_date=wall_clock.date())
    if not _longest_due(wall_clock):
        return None
    with transaction.atomic():
        locks.lock_scheduling()
        if RoutineRun.objects.filter(status=RoutineRun.Status.RUNNING).exists():
            return None
        while due := _longest_due(wall_clock):
            date, routine = due
            earlier = routine.routine_runs.filter(date=date).first()
            if earlier is None:
                return start(routine, date=date, today=wall_clock.date(), actor=Actor(ActorKind.ROUTINE, routine.name))
            if routine.closes_date and earlier.status == RoutineRun.Status.FAILED:
                return None  # The date is still open, so nothing later may run until this is resumed.
            Routine.objects.filter(pk=routine.pk).update(next_date=date + ONE_DAY)
    return None


def _longest_due(wall_clock: datetime.datetime) -> tuple[datetime.date, Routine] | None:
    scheduled = [(routine.next_due, routine) for routine in Routine.objects.filter(enabled=True)]
    due = [(at, routine) for at, routine in scheduled if at and at <= wall_clock]
    if not due:
        return None
    at, routine = min(due, key=lambda pair: pair[0])
    return at.date(), routine


def _submit_next_step(routine_run: RoutineRun) -> None:
    while routine_run.steps_left:
        step = routine_run.steps_left[0]
        try:
            routine_run.step_run = runs.submit(
                step["process"],
                date=routine_run.date,
                params=step["params"],
                selection=Selection.everything() if step["select_all"] else None,
                actor=routine_run.actor,
                routine_run=routine_run,
            )
        except Unavailable as reason:
            routine_run.log += f"Skipped {step['process']}: {reason}\n"
            routine_run.steps_done.append(routine_run.steps_left.pop(0)["process"])
        except Exception as error:
            # Also a bug in the process's own check, which would otherwise undo the end of the step before.
            why = str(error) if isinstance(error, Refused) else run_log.cause(error)
            _end(routine_run, RoutineRun.Status.FAILED, f"Stopped at {step['process']}: {why}")
            return
        else:
            routine_run.save()
            return
    _end(routine_run, RoutineRun.Status.COMPLETED)


def _end(routine_run: RoutineRun, status: RoutineRun.Status, reason: str = "") -> None:
    routine_run.status, routine_run.finished_at = status, timezone.now()
    if reason:
        routine_run.log += f"{reason}\n"
        run_log.logger.error("%s. %s", routine_run, reason)
    routine_run.save()


def _not_yet_done(steps: list[Any], done: list[str]) -> list[Any]:
    left = list(steps)
    for process in done:
        if step := next((step for step in left if step["process"] == process), None):
            left.remove(step)
    return left
