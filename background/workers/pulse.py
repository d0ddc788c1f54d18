"""Memory shared between one worker and its sentinel: what the worker is doing, and until when it may.

It takes no lock, since either side can be killed at any instruction.
"""

import ctypes
import mmap
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

OUT_OF_MEMORY = 99
"""A worker's exit status."""


class Pulse(ctypes.Structure):
    _fields_ = (
        ("watched", ctypes.c_bool),
        ("stopping", ctypes.c_bool),
        ("busy", ctypes.c_bool),
        ("time_limit", ctypes.c_double),
        ("deadline", ctypes.c_double),
        ("run_id", ctypes.c_char * 32),
        ("chunk_id", ctypes.c_int64),
    )

    @classmethod
    def shared(cls) -> "Pulse":
        """A pulse that a forked child has in common with its parent."""
        pulse = cls.from_buffer(mmap.mmap(-1, ctypes.sizeof(cls)))
        pulse.watched = True
        return pulse

    @contextmanager
    def task(self) -> Iterator[None]:
        self.busy = True
        try:
            yield
        finally:
            self.busy = False

    @contextmanager
    def work(self, *, run_id: UUID, time_limit: float, chunk_id: int = 0) -> Iterator[None]:
        """Mark the chunk or run that is to blame if the worker dies or hangs."""
        self.run_id, self.chunk_id, self.time_limit = run_id.hex.encode(), chunk_id, time_limit
        self.deadline = time.monotonic() + time_limit
        try:
            yield
        except MemoryError:
            self.exit_for_lack_of_memory()
            raise
        finally:
            self.deadline = 0

    def exit_for_lack_of_memory(self) -> None:
        """Rolling back and logging need memory too. So the worker just ends, and its sentinel says why."""
        if self.watched:
            os._exit(OUT_OF_MEMORY)

    def renew(self) -> None:
        if self.at_work:
            self.deadline = time.monotonic() + self.time_limit

    @property
    def at_work(self) -> bool:
        return self.deadline > 0

    @property
    def overdue(self) -> bool:
        return 0 < self.deadline < time.monotonic()


current = Pulse()
"""This process's pulse. The sentinel puts a shared one here before it forks a worker."""
