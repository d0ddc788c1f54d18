"""Memory shared between one worker and its sentinel: what the worker is doing, and until when it may.

It takes no lock, since either side can be killed at any instruction.
"""

import ctypes
import mmap
import time
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID


class Pulse(ctypes.Structure):
    _fields_ = (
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
        return cls.from_buffer(mmap.mmap(-1, ctypes.sizeof(cls)))

    @contextmanager
    def task(self) -> Iterator[None]:
        self.busy = True
        try:
            yield
        finally:
            self.busy = False

    @contextmanager
    def hook(self, *, run_id: UUID, time_limit: float, chunk_id: int = 0) -> Iterator[None]:
        """Mark a stretch of a process's own code, which is to blame if the worker dies or hangs in it."""
        self.run_id, self.chunk_id, self.time_limit = run_id.hex.encode(), chunk_id, time_limit
        self.deadline = time.monotonic() + time_limit
        try:
            yield
        finally:
            self.deadline = 0

    def renew(self) -> None:
        if self.in_hook:
            self.deadline = time.monotonic() + self.time_limit

    @property
    def in_hook(self) -> bool:
        return self.deadline > 0

    @property
    def overdue(self) -> bool:
        return 0 < self.deadline < time.monotonic()


current = Pulse()
"""This process's pulse. The sentinel puts a shared one here before it forks a worker."""
