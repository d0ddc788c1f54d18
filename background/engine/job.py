"""A run in the hands of a worker, and what its three hooks have in common."""

import logging
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any, cast
from uuid import UUID

from django.db import connection, transaction
from django.db.models import F

from background import parameters, run_log
from background.context import Context
from background.errors import Refused
from background.locks import Session
from background.models import Chain, Chunk, Level, Run, Status
from background.process import Process, get_process
from background.workers import pulse

DEADLOCK_OR_LOCK_TIMEOUT = ("40001", "40P01", "55P03")
# The sentinel says whose worker died. An attempt that merely ended (a crash of the database, a killed cluster) is
# much weaker evidence, but cannot be ignored: the hook may be what brings those down.
FATAL_DEATHS, FATAL_ATTEMPTS = 5, 25
SUSPICIOUS_ATTEMPTS = 5


class Contended(Exception):
    """A deadlock or a lock timeout: no fault of the records, so the work is simply tried again."""


class Job:
    def __init__(self, run: Run, session: Session) -> None:
        self.run = run
        self.session = session

    def refresh(self) -> None:
        self.run = Run.objects.light().get(pk=self.run.id)

    @cached_property
    def process(self) -> Process:
        return get_process(self.run.process)

    @cached_property
    def _params(self) -> dict[str, Any]:
        return parameters.cleaned(self.process, self.run.params)

    @cached_property
    def _retried_run_ids(self) -> list[UUID]:
        return [run.id for run in self.run.retried_runs()]

    def context(self, *, chunk_id: int | None = None, finishing: bool = False) -> Context:
        run = self.run
        return Context(
            run_id=run.id,
            run_name=run.name,
            date=run.date,
            params=dict(self._params),
            preview=run.preview,
            named=run.named,
            actor=replace(run.actor, run_id=run.id),
            chunk_id=chunk_id,
            retried_run_ids=self._retried_run_ids,
            finishing=finishing,
        )

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Commit an attempt at start or finish before the work, so that one that never returns has left its mark."""
        Run.objects.filter(pk=self.run.id).update(attempts=F("attempts") + 1)
        with self.blameless_contention(self.run):
            yield

    @contextmanager
    def blameless_contention(self, row: Run | Chunk) -> Iterator[None]:
        """Take back an attempt that ends in a deadlock or a lock timeout."""
        try:
            yield
        except Exception as error:
            self.session.require()
            if not is_contention(error):
                raise
            cast(Any, type(row)).objects.filter(pk=row.pk).update(attempts=F("attempts") - 1)
            run_log.announce(self.run, f"Trying again after {run_log.cause(error)}")
            time.sleep(random.uniform(0.01, 0.1))
            raise Contended from error

    @contextmanager
    def hook(self, *, chunk_id: int = 0) -> Iterator[None]:
        """Run a process's own code under the time limit. In a preview, undo whatever it did."""
        with pulse.current.hook(run_id=self.run.id, chunk_id=chunk_id, time_limit=self.run.time_limit):
            if self.run.preview:
                with transaction.atomic():
                    yield
                    connection.check_constraints()
                    transaction.set_rollback(True)
            else:
                yield
                # Now rather than at commit, when the run's row is locked and other workers would be waiting.
                if connection.in_atomic_block:
                    connection.check_constraints()

    def fail(self, doing: str, error: Exception | str) -> None:
        """Record a system fault. A run that was aborted stays aborted."""
        unexpected = None if isinstance(error, str | Refused) else error
        message = f"{doing}: {run_log.cause(unexpected) if unexpected else error}"
        with transaction.atomic():
            self.run = run = Run.objects.locked(self.run.id)
            run_log.entry(run, Level.ERROR, message, error=unexpected).save()
            if run.can_abort:
                run.status, run.message = Status.FAILED, run_log.storable(message)
            run.save()
        run_log.announce(run, message, level=logging.ERROR)


def open_chains(run: Run) -> list[int]:
    """The chains that may be in flight. One that is among them stays so until it ends, which keeps the cap."""
    chains = Chain.objects.filter(run=run.id, finished_at=None).order_by("number")
    return list(chains.values_list("pk", flat=True)[: run.parallel_chains])


def is_suspect(chunk: Chunk) -> bool:
    return chunk.timed_out or chunk.deaths > 0 or chunk.attempts >= SUSPICIOUS_ATTEMPTS


def fatal_history(row: Run | Chunk, *, time_limit: int) -> str:
    """Why this work must not be tried again, or ""."""
    if row.timed_out:
        return f"It was stopped at the time limit of {time_limit} s."
    if row.deaths >= FATAL_DEATHS or row.attempts >= FATAL_ATTEMPTS:
        return "Its worker died each time it was tried."
    return ""


def is_contention(error: BaseException) -> bool:
    return getattr(error.__cause__ or error, "sqlstate", None) in DEADLOCK_OR_LOCK_TIMEOUT
