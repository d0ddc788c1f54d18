from __future__ import annotations

import uuid
from decimal import Decimal
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder
from django.db import models
from django.db.models import F, Q
from django.utils import timezone

from background.context import Summary, Totals
from background.keys import Group, regroup
from background.models.actors import Started
from background.process import Mode, label_of
from background.selection import Selection, SelectionKind


class Status(models.TextChoices):
    """Holding → Queued → Preparing → Processing → Completed; any of the first four → Failed or Aborted.

    A run that fails or is aborted has that status at once, and is finished when its `finish` hook has run.
    """

    HOLDING = "holding"
    QUEUED = "queued"
    PREPARING = "preparing"
    PROCESSING = "processing"
    COMPLETED = "completed"
    FAILED = "failed"
    ABORTED = "aborted"


UNDECIDED = (Status.HOLDING, Status.QUEUED, Status.PREPARING, Status.PROCESSING)


class RunQuerySet(models.QuerySet["Run"]):
    def light(self) -> RunQuerySet:
        """Without the selection, which can be long and is read only as the run starts."""
        return self.defer("selection_keys", "selection_sql")

    def unfinished(self) -> RunQuerySet:
        return self.filter(finished_at=None)

    def at_work(self) -> RunQuerySet:
        """The runs that count against the limit of concurrent runs."""
        return self.unfinished().exclude(status=Status.HOLDING)

    def family(self, run: Run) -> RunQuerySet:
        """A run that was submitted in its own right, then all that followed on from it."""
        return self.filter(Q(pk=run.pk) | Q(origin=run.pk)).order_by("created_at")

    def locked(self, run_id: uuid.UUID) -> Run:
        # FOR UPDATE would wait for every open transaction that has written a row referring to the run.
        return self.select_for_update(no_key=True).light().get(pk=run_id)


class Run(Started):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    name = models.CharField(max_length=200, blank=True)
    process = models.CharField(max_length=90)
    status = models.CharField(max_length=10, choices=Status, default=Status.HOLDING)
    message = models.TextField(blank=True, help_text="Why the run failed, or who aborted it.")

    date = models.DateField("business date")
    params = models.JSONField("parameters", default=dict)
    preview = models.BooleanField(default=False)
    selection_kind = models.CharField(max_length=10, choices=SelectionKind, default=SelectionKind.EVERYTHING)
    selection_label = models.TextField("selection", blank=True)
    selection_keys = models.JSONField(default=list, encoder=DjangoJSONEncoder)
    selection_sql = models.TextField(blank=True)

    mode = models.CharField(max_length=10, choices=Mode)
    scope_size = models.PositiveIntegerField()
    queue_size = models.PositiveIntegerField()
    parallel_chains = models.PositiveSmallIntegerField()
    time_limit = models.PositiveIntegerField()

    from_list_view = models.BooleanField(default=False)
    token = models.TextField(blank=True)
    follows = models.ForeignKey("self", models.PROTECT, null=True, related_name="follow_ons")
    origin = models.ForeignKey("self", models.PROTECT, null=True, related_name="+")
    retry_of = models.OneToOneField("self", models.PROTECT, null=True, related_name="retried_by")
    routine_run = models.ForeignKey("RoutineRun", models.PROTECT, null=True, related_name="runs")

    selected = models.PositiveBigIntegerField(default=0)
    succeeded = models.PositiveBigIntegerField(default=0)
    skipped = models.PositiveBigIntegerField(default=0)
    failed = models.PositiveBigIntegerField(default=0)
    deferred = models.PositiveBigIntegerField(default=0, help_text="Records rejected in the first pass.")
    second_pass = models.BooleanField(default=False, help_text="Whether those have been given chunks of their own.")
    chain_count = models.PositiveIntegerField(default=0)
    chains_done = models.PositiveIntegerField(default=0)
    chunk_count = models.PositiveIntegerField(default=0)
    chunks_done = models.PositiveIntegerField(default=0)
    faults = models.PositiveIntegerField(default=0, help_text="Chunks that ended in a bug, a hang or a dead worker.")
    stored_totals = models.JSONField(default=dict)

    # What has befallen the start hook or, once finishing, the finish hook. Chunk keeps the same for execute.
    finishing = models.BooleanField(default=False)
    attempts = models.PositiveIntegerField(default=0)
    deaths = models.PositiveIntegerField(default=0)
    timed_out = models.BooleanField(default=False)

    created_at = models.DateTimeField(default=timezone.now)
    started_at = models.DateTimeField(null=True)
    prepared_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)
    chunks_purged = models.BooleanField(default=False, help_text="But for those that a retry would need.")
    purged_at = models.DateTimeField(null=True)

    objects = RunQuerySet.as_manager()

    class Meta:
        ordering = ["-created_at"]
        default_permissions = ("view",)
        indexes = [
            models.Index(name="run_recent", fields=["-created_at"]),
            models.Index(name="run_recent_by_process", fields=["process", "-created_at"]),
            models.Index(name="run_unfinished", fields=["created_at"], condition=Q(finished_at=None)),
        ]
        constraints = [
            models.UniqueConstraint(name="run_name_once", fields=["name"], condition=~Q(name="")),
            models.UniqueConstraint(name="run_token_once", fields=["token"], condition=~Q(token="")),
            models.CheckConstraint(
                name="run_one_outcome_a_record",
                condition=Q(selected__gte=F("succeeded") + F("skipped") + F("failed")),
            ),
        ]

    def __str__(self) -> str:
        return self.name or f"{self.label} {self.short_id}"

    @property
    def label(self) -> str:
        return label_of(self.process)

    @property
    def short_id(self) -> str:
        return self.id.hex[:8]

    @property
    def selection(self) -> Selection:
        kind = SelectionKind(self.selection_kind)
        return Selection(kind, self.selection_label, self.selection_keys, self.selection_sql)

    @property
    def named(self) -> bool:
        return self.selection_kind == SelectionKind.NAMED

    @property
    def is_finished(self) -> bool:
        return self.finished_at is not None

    @property
    def can_abort(self) -> bool:
        return self.status in UNDECIDED

    @property
    def has_errors(self) -> bool:
        return self.failed > 0 or self.status in (Status.FAILED, Status.ABORTED)

    @property
    def why_no_retry(self) -> str:
        if not self.is_finished:
            return "it has not finished"
        if self.preview:
            return "it is a preview"
        if not self.has_errors:
            return "it left no failed or unreached record"
        if hasattr(self, "retried_by"):
            return f"it was already retried, as {self.retried_by.id}"
        return "its log has been purged" if self.purged_at else ""

    @property
    def can_retry(self) -> bool:
        return not self.why_no_retry

    @property
    def processed(self) -> int:
        return self.succeeded + self.skipped + self.failed

    @property
    def not_reached(self) -> int:
        return self.selected - self.processed

    @property
    def seconds(self) -> float:
        """Time at work, so far or in all."""
        return ((self.finished_at or timezone.now()) - self.started_at).total_seconds() if self.started_at else 0

    @property
    def rate(self) -> float:
        """Records a second."""
        return self.processed / self.seconds if self.processed else 0

    @property
    def seconds_left(self) -> float | None:
        return self.not_reached / self.rate if self.status == Status.PROCESSING and self.processed else None

    @property
    def totals(self) -> Totals:
        return {
            name: {currency: Decimal(amount) for currency, amount in sorted(amounts.items())}
            for name, amounts in sorted(self.stored_totals.items())
        }

    @property
    def summary(self) -> Summary:
        counts = (self.selected, self.succeeded, self.skipped, self.failed, self.not_reached)
        return Summary(self.status, *counts, self.totals)

    def add_totals(self, more: Totals) -> None:
        for name, amounts in more.items():
            stored = self.stored_totals.setdefault(name, {})
            for currency, amount in amounts.items():
                stored[currency] = f"{Decimal(stored.get(currency, 0)) + amount:f}"

    def retried_runs(self) -> list[Run]:
        """The runs that this one retries, nearest first."""
        return [self.retry_of, *self.retry_of.retried_runs()] if self.retry_of else []


class Chain(models.Model):
    """Chunks that run one after another, under one worker at a time."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="chains")
    number = models.PositiveIntegerField()
    second_pass = models.BooleanField(default=False)
    size = models.PositiveBigIntegerField(help_text="Records in the chain.")
    position = models.PositiveBigIntegerField(default=0, help_text="Records done, so where the next chunk starts.")
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        default_permissions = ()
        indexes = [models.Index(name="chain_open", fields=["run", "number"], condition=Q(finished_at=None))]

    def __str__(self) -> str:
        return f"Chain {self.number}"


class Chunk(models.Model):
    """The keys of one transaction."""

    chain = models.ForeignKey(Chain, models.CASCADE, related_name="chunks", db_index=False)
    position = models.PositiveBigIntegerField(help_text="Records before this chunk in its chain.")
    size = models.PositiveIntegerField()
    keys = models.JSONField(encoder=DjangoJSONEncoder)
    group_sizes = models.JSONField(null=True)
    deferred_keys = models.JSONField(null=True)
    failed_keys = models.JSONField(null=True)

    attempts = models.PositiveIntegerField(default=0)
    deaths = models.PositiveIntegerField(default=0)
    timed_out = models.BooleanField(default=False)
    worker = models.TextField(blank=True)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(name="chunk_position_once", fields=["chain", "position"])]

    def __str__(self) -> str:
        return f"Chunk {self.pk}"

    @property
    def groups(self) -> list[Group]:
        return regroup(self.keys, self.group_sizes)


class Level(models.TextChoices):
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


class LogEntry(models.Model):
    """A line of a run's log: about one record, or about the run if it has no key."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="log", db_index=False)
    at = models.DateTimeField(default=timezone.now)
    level = models.CharField(max_length=10, choices=Level)
    key: Any = models.JSONField(null=True, encoder=DjangoJSONEncoder)
    record = models.TextField(blank=True)
    message = models.TextField()
    traceback = models.TextField(blank=True)

    class Meta:
        ordering = ["id"]
        verbose_name_plural = "log entries"
        default_permissions = ("view",)
        indexes = [models.Index(name="log_by_run", fields=["run", "level", "id"])]

    def __str__(self) -> str:
        return f"{self.record}: {self.message}" if self.record else self.message
