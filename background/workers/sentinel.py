"""One life of a django-q2 cluster, in a process group of its own.

Stock django-q2 replaces a dead worker, but one killed while it held the lock of the shared queue freezes the rest
for good. So any abnormal death ends the whole cluster, and the supervisor starts another.
"""

import logging
import multiprocessing
import os
import signal
import threading
import time
import uuid
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from django.db import Error, connection
from django.db.models import F
from django_q.cluster import Sentinel

from background.models import Chunk, Run
from background.run_log import logger
from background.workers import pulse

GUARD_SECONDS = 0.25
STOP_GRACE_SECONDS = 60
RESTART_GRACE_SECONDS = 3
BLOATED_BYTES = 400 * 2**20


def live(*, workers: int, lifeline: tuple[int, int], stop_pipe: tuple[int, int], quiet: bool) -> None:
    """The whole of the sentinel's process. Only the supervisor keeps the writing ends of the two pipes."""
    os.setsid()
    for _, writing_end in (lifeline, stop_pipe):
        os.close(writing_end)
    if quiet:
        logging.disable(logging.INFO)
    os.register_at_fork(
        after_in_child=lambda: threading.Thread(target=_die_with_supervisor, args=[lifeline[0]], daemon=True).start()
    )
    WatchfulSentinel(workers=workers, stop_pipe=stop_pipe[0]).start()


def _die_with_supervisor(lifeline: int) -> None:
    os.read(lifeline, 1)  # Returns only when the supervisor is gone.
    os.killpg(0, signal.SIGKILL)


class WatchfulSentinel(Sentinel):
    def __init__(self, *, workers: int, stop_pipe: int) -> None:
        super().__init__(multiprocessing.Event(), multiprocessing.Event(), uuid.uuid4(), start=False)
        # systemd sends SIGTERM to every process of a service. Only the supervisor acts on it.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        self.pool_size = workers
        self.stop_pipe = stop_pipe
        self._halted = False

    def spawn_worker(self) -> None:
        pulse.current = pulse.Pulse.shared()
        super().spawn_worker()
        self.pool[-1].pulse, self.pool[-1].resident_bytes = pulse.current, 0

    @property
    def children(self) -> list[Any]:
        return [*self.pool, self.monitor, self.pusher]

    def guard(self) -> None:
        """Watch until told to stop or something breaks. Takes none of the locks that a killed child may hold."""
        try:
            while self.stop_pipe not in wait([self.stop_pipe, *(p.sentinel for p in self.children)], GUARD_SECONDS):
                if self._find_casualties():
                    self._let_chunks_end(RESTART_GRACE_SECONDS)
                    return
            self._let_chunks_end(STOP_GRACE_SECONDS)
        finally:
            for child in self.children:
                child.kill()
            for child in self.children:
                child.join()

    def _find_casualties(self) -> bool:
        for worker in self.pool:
            worker.resident_bytes = _resident_bytes(worker.pid) or worker.resident_bytes
        dead = []
        for child in [child for child in self.children if not child.is_alive()]:
            if child in self.pool and child.exitcode == 0 and not child.pulse.busy:
                self.reincarnate(child)  # It has done its share of tasks and left in good order.
            elif child in self.pool and _ran_out_of_memory(child):
                logger.error("Worker %s ran out of memory; replacing it", child.pid)
                _blame(child.pulse, out_of_memory=True)
                self.reincarnate(child)  # Deep in its work, it held none of the queue's locks.
            else:
                dead.append(child)
        if dead or any(worker.pulse.overdue for worker in self.pool):
            self._call_a_halt()
        for child in dead:
            logger.error("Process %s died with status %s; restarting the cluster", child.pid, child.exitcode)
            if child in self.pool and child.pulse.at_work:
                _blame(child.pulse, deaths=F("deaths") + 1)
        return self._halted

    def _end_hung_workers(self) -> None:
        for worker in self.pool:
            if worker.pulse.overdue and worker.is_alive():
                logger.error("Worker %s passed its time limit; restarting the cluster", worker.pid)
                worker.kill()  # First: a hung finish holds the lock of the row that is to be marked.
                worker.join()
                _blame(worker.pulse, timed_out=True)

    def _call_a_halt(self) -> None:
        for worker in self.pool:
            worker.pulse.stopping = True
        self.pusher.kill()
        self._halted = True

    def _let_chunks_end(self, seconds: float) -> None:
        self._call_a_halt()
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and any(worker.pulse.busy and worker.is_alive() for worker in self.pool):
            self._end_hung_workers()
            time.sleep(0.005)


def _resident_bytes(pid: int) -> int:
    """0 if the process is dead, or this is not Linux."""
    try:
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    except OSError:
        return 0


def _ran_out_of_memory(worker: Any) -> bool:
    """Under a container's cap, Linux kills the largest process and gives no reason."""
    killed_when_large = worker.exitcode == -signal.SIGKILL and worker.resident_bytes > BLOATED_BYTES
    return worker.pulse.at_work and (worker.exitcode == pulse.OUT_OF_MEMORY or killed_when_large)


def _blame(culprit: pulse.Pulse, **marks: Any) -> None:
    """Mark the work that this worker had in hand, and none of the work that merely stops beside it."""
    if culprit.chunk_id:
        rows: Any = Chunk.objects.filter(pk=culprit.chunk_id, finished_at=None)
    else:
        rows = Run.objects.unfinished().filter(pk=culprit.run_id.decode())
    try:
        rows.update(**marks)
    except Error as error:
        logger.warning("Could not record what the worker was doing: %s", error)
    finally:
        connection.close()
