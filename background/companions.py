"""Work that goes on beside the workers, in a process of its own, so that it holds none of them up."""

from collections.abc import Callable
from typing import NamedTuple

from background.actors import Actor


class Companion(NamedTuple):
    name: str
    # Asked once a second while it is not running.
    is_wanted: Callable[[], bool]
    # Until it has nothing to do, or the function that it is given says to stop. It may be killed at any moment.
    run: Callable[[Callable[[], bool]], None]
    # After a restore. Returns what the operator should be told, if anything.
    stand_down: Callable[[Actor], str]


COMPANIONS: list[Companion] = []
