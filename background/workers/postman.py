"""The short-lived process in which a supervisor has summaries mailed."""

import os
import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings

from background import summary_mail

INSIST_SECONDS = 0.5


def seconds_a_mail() -> float:
    return 2 * settings.EMAIL_TIMEOUT


def deliver(*, inherited: Iterable[int]) -> None:
    for descriptor in inherited:  # The cluster learns of its supervisor's end when these close.
        os.close(descriptor)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGALRM, _give_up)
    summary_mail.send_due(_time_limit)


@contextmanager
def _time_limit() -> Iterator[None]:
    """A socket's own timeout starts afresh with each byte. The alarm repeats, since hanging up can stall too."""
    signal.setitimer(signal.ITIMER_REAL, seconds_a_mail(), INSIST_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _give_up(*_: Any) -> None:
    raise TimeoutError(f"The mail server took more than {seconds_a_mail()} s.")
