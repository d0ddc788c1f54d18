"""The one django-q2 task: do whatever a run needs next, for as long as it is fair to."""

import time
from enum import Enum, auto

from django.db import InterfaceError, OperationalError, connection

from background import broker, locks, run_log
from background.engine import executing, finishing, starting
from background.engine.job import Contended, Job, is_contention, open_chains
from background.models import Run, Status
from background.workers import pulse

TURN_SECONDS = 0.5
LONGEST_TURN_SECONDS = 10


class Step(Enum):
    START = auto()
    EXECUTE = auto()
    SECOND_PASS = auto()
    FINISH = auto()


SOLE_STEPS = {Step.START: starting.start, Step.SECOND_PASS: starting.start_second_pass, Step.FINISH: finishing.finish}


def next_step(run: Run) -> Step | None:
    if run.is_finished or run.status == Status.HOLDING:
        return None
    if run.status in (Status.QUEUED, Status.PREPARING):
        return Step.START
    if run.status == Status.PROCESSING and run.chains_done < run.chain_count:
        return Step.EXECUTE
    if run.status == Status.PROCESSING and run.deferred and not run.second_pass:
        return Step.SECOND_PASS
    return Step.FINISH


def advance(run_id: str) -> None:
    with pulse.current.task():
        try:
            if run := Run.objects.light().filter(pk=run_id).first():
                _take_turn(Job(run, locks.Session()))
        except (locks.SessionLost, OperationalError, InterfaceError) as error:
            run_log.logger.warning("[%s] Interrupted by %s; it will be taken up again", run_id, run_log.cause(error))
            connection.close()


class Turn:
    """A worker's stay with one run. Yielding costs a poll of the queue, so it is rare unless another run waits."""

    def __init__(self, run: Run) -> None:
        self._other_runs = Run.objects.at_work().exclude(pk=run.id)
        self._began = self._looked = time.monotonic()
        self._over = False

    def is_over(self) -> bool:
        now = time.monotonic()
        if not self._over and now - self._looked >= TURN_SECONDS:
            self._looked = now
            self._over = now - self._began >= LONGEST_TURN_SECONDS or self._other_runs.exists()
        return self._over or pulse.current.stopping


def _take_turn(job: Job) -> None:
    locks.set_timeouts(job.run.time_limit)
    turn = Turn(job.run)
    while step := next_step(job.run):
        if turn.is_over():
            broker.wake(job.run.id)
            return
        try:
            if not (_execute(job, turn) if step == Step.EXECUTE else _take_sole_step(job, step)):
                return
        except Exception as error:
            job.session.require()
            if not (isinstance(error, Contended) or is_contention(error)):
                if step == Step.FINISH:
                    raise
                job.fail("The run could not start" if step == Step.START else "The run could not go on", error)
            job.refresh()


def _execute(job: Job, turn: Turn) -> bool:
    """Work on the first chain that nobody has. False if there is none."""
    chains = {locks.chain_key(chain_id): chain_id for chain_id in open_chains(job.run)}
    with job.session.claim_first(chains) as key:
        if key is not None:
            executing.work_on(job, chains[key], should_yield=turn.is_over)
    return key is not None


def _take_sole_step(job: Job, step: Step) -> bool:
    """Take a step that only one worker may. False if it has to be left to another."""
    with job.session.claim_first([locks.run_key(job.run.id)]) as key:
        if key is None:
            return False
        job.refresh()
        if next_step(job.run) != step:
            return True
        if step == Step.FINISH and _chunk_under_way(job):
            return False
        with job.timed():
            SOLE_STEPS[step](job)
    job.refresh()
    return True


def _chunk_under_way(job: Job) -> bool:
    """After an abort or a fault, the worker with the last chunk in hand is the one to finish."""
    chains = open_chains(job.run)
    return bool(chains) and not locks.held_keys().isdisjoint(map(locks.chain_key, chains))
