from __future__ import annotations

import datetime

from django.core.exceptions import ValidationError
from django.db import models
from django.utils import timezone

from background import parameters
from background.errors import Refused
from background.models.actors import Started
from background.process import get_public_process, label_of


def first_firing(cron: str, on_or_after: datetime.date) -> datetime.datetime:
    """Wall-clock time, with no zone: a clock change then neither repeats a firing nor drops one."""
    from croniter import croniter

    just_before = datetime.datetime.combine(on_or_after, datetime.time()) - datetime.timedelta(seconds=1)
    return croniter(cron, just_before).get_next(datetime.datetime)


def validate_cron(cron: str) -> None:
    if len(cron.split()) != 5:
        raise ValidationError("A cron schedule has five fields, as in “30 23 * * 1-5”.")
    try:
        first_firing(cron, datetime.date(2000, 1, 1))
    except ValueError as error:
        raise ValidationError(f"This is not a cron schedule that ever fires: {error}") from None


class Routine(models.Model):
    """An ordered list of processes that runs once per business date."""

    name = models.SlugField(unique=True, help_text="As given to run_routine.")
    label = models.CharField(max_length=100)
    enabled = models.BooleanField("on schedule", default=False, help_text="It can be run by hand either way.")
    time_of_day = models.TimeField(null=True, blank=True, help_text="Every day, in the configured time zone.")
    cron = models.CharField(
        max_length=100,
        blank=True,
        validators=[validate_cron],
        help_text="Instead of a time of day. “30 23 L * *” is 23:30 on the last day of each month.",
    )
    closes_date = models.BooleanField(default=False, help_text="Completing it closes the date and opens the next.")
    next_date = models.DateField(null=True, editable=False, help_text="The first date the schedule has yet to cover.")

    class Meta:
        ordering = ["id"]
        constraints = [
            models.CheckConstraint(
                name="routine_one_schedule",
                condition=models.Q(time_of_day=None) | models.Q(cron=""),
                violation_error_message="Give a time of day or a cron schedule, not both.",
            ),
            models.CheckConstraint(
                name="routine_on_has_schedule",
                condition=~models.Q(enabled=True, time_of_day=None, cron=""),
                violation_error_message="A routine on schedule needs a time of day or a cron schedule.",
            ),
        ]

    def __str__(self) -> str:
        return self.label

    @property
    def next_due(self) -> datetime.datetime | None:
        """The local wall-clock time of the next scheduled run. Its date is that run's business date."""
        if not self.enabled or self.next_date is None:
            return None
        if self.time_of_day is not None:
            return datetime.datetime.combine(self.next_date, self.time_of_day)
        return first_firing(self.cron, self.next_date)


class RoutineStep(models.Model):
    routine = models.ForeignKey(Routine, models.CASCADE, related_name="steps")
    position = models.PositiveIntegerField(default=0)
    process = models.CharField(max_length=90)
    params = models.JSONField("parameters", default=dict, blank=True)
    select_all = models.BooleanField(
        "all records", default=False, help_text="Needed for a process that is refused without a selection."
    )

    class Meta:
        ordering = ["position", "id"]

    def __str__(self) -> str:
        return label_of(self.process)

    def clean(self) -> None:
        if not isinstance(self.params or {}, dict):
            raise ValidationError('Give parameters by name, as in {"months": 12}.')
        try:
            process = get_public_process(self.process)
            parameters.cleaned(process, parameters.storable(process, self.params or {}))
        except Refused as refusal:
            raise ValidationError(str(refusal)) from None
        if process.needs_selection and not self.select_all:
            raise ValidationError(f"{process.label} runs in a routine only if “all records” is ticked.")


class RoutineRun(Started):
    class Status(models.TextChoices):
        RUNNING = "running"
        COMPLETED = "completed"
        FAILED = "failed"

    routine = models.ForeignKey(Routine, models.PROTECT, related_name="routine_runs", db_index=False)
    date = models.DateField("business date")
    status = models.CharField(max_length=10, choices=Status, default=Status.RUNNING)
    steps_left = models.JSONField(help_text="The step under way and those after it, as they were at the start.")
    steps_done = models.JSONField(default=list, help_text="The processes that have completed or were skipped.")
    step_run = models.ForeignKey("Run", models.PROTECT, null=True, related_name="+")
    log = models.TextField(blank=True, help_text="Steps that were skipped, and why the routine stopped.")
    started_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-date", "-id"]
        default_permissions = ("view",)
        constraints = [models.UniqueConstraint(name="routine_once_a_date", fields=["routine", "date"])]

    def __str__(self) -> str:
        return f"{self.routine} {self.date}"
