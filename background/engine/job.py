"""A run in the hands of a worker, and what its three hooks have in common."""

import logging
import random
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

from django.db import connection, transaction
from django.db.models import F
from psycopg import errors

from background import parameters, run_log
from background.context import Context, Report
from background.errors import Refused
from background.locks import Session
from background.models import Chain, Chunk, Level, Run, Transition
from background.process import Process, get_process
from background.workers import pulse

CONTENTION = (errors.SerializationFailure, errors.DeadlockDetected, errors.LockNotAvailable)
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
    def _context(self) -> Context:
        return self.run.context(parameters.cleaned(self.process, self.run.params))

    def context(self, *, chunk_id: int | None = None, finishing: bool = False) -> Context:
        params = dict(self._context.params)
        return replace(self._context, params=params, chunk_id=chunk_id, finishing=finishing, report=Report())

    def timed(self, *, chunk_id: int = 0) -> AbstractContextManager[None]:
        """Put a piece of work under the time limit, from before its transaction begins until it has committed."""
        return pulse.current.work(run_id=self.run.id, chunk_id=chunk_id, time_limit=self.run.time_limit)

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
    def hook(self) -> Iterator[None]:
        """Run a process's own code. In a preview, undo whatever it did."""
        with transaction.atomic() if self.run.preview else nullcontext():
            try:
                yield
            except MemoryError:
                pulse.current.exit_for_lack_of_memory()
                raise
            # Now rather than at commit, when the run's row is locked and other workers would be waiting.
            if not transaction.get_autocommit():
                connection.check_constraints()
            if self.run.preview:
                transaction.set_rollback(True)
        pulse.current.renew()  # For the engine's own part of the transaction.

    def fail(self, doing: str, error: Exception | str) -> None:
        """Record a system fault. A run that was aborted stays aborted."""
        unexpected = None if isinstance(error, str | Refused) else error
        message = f"{doing}: {run_log.cause(unexpected) if unexpected else error}"
        with transaction.atomic():
            self.run = run = Run.objects.locked(self.run.id)
            run_log.entry(run, Level.ERROR, message, error=unexpected).save()
            if run.move(Transition.FAIL):
                run.message = run_log.storable(message)
            run.save()
        run_log.announce(run, message, level=logging.ERROR)


def open_chains(run: Run) -> list[int]:
    """The chains that may be in flight. One that is among them stays so until it ends, which keeps the cap."""
    chains = Chain.objects.filter(run=run.id, finished_at=None).order_by("number")
    return list(chains.values_list("pk", flat=True)[: run.parallel_chains])


def is_suspect(chunk: Chunk) -> bool:
    return chunk.timed_out or chunk.out_of_memory or chunk.deaths > 0 or chunk.attempts >= SUSPICIOUS_ATTEMPTS


def fatal_history(row: Run | Chunk, *, time_limit: int) -> str:
    """Why this work must not be tried again, or ""."""
    if row.timed_out:
        return f"It was stopped at the time limit of {time_limit} s."
    if row.out_of_memory:
        return "Its worker ran out of memory."
    if row.deaths >= FATAL_DEATHS or row.attempts >= FATAL_ATTEMPTS:
        return "Its worker died each time it was tried."
    return ""


def is_contention(error: BaseException) -> bool:
    return isinstance(error.__cause__ or error, CONTENTION)
