"""Groups what a log says of records by its cause."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from background.models import Level, Run

# Dates, amounts and most references hold a digit, and are what sets messages of one cause apart.
PARTICULAR = re.compile(r"(?<!\S)(?=\S*\d)\S*\w")


class Remark(NamedTuple):
    key: Any
    record: str
    message: str


@dataclass(frozen=True)
class Cause:
    remarks: list[Remark]

    @property
    def count(self) -> int:
        return len(self.remarks)

    @property
    def varies(self) -> bool:
        return any(remark.message != self.remarks[0].message for remark in self.remarks)

    @property
    def message(self) -> str:
        """What all of its records were told, with an ellipsis for what differs."""
        return _shape(self.remarks[0].message) if self.varies else self.remarks[0].message


def by_cause(remarks: Iterable[Remark]) -> list[Cause]:
    """The commonest first."""
    by_message: dict[str, list[Remark]] = defaultdict(list)
    by_shape: dict[str, list[Remark]] = defaultdict(list)
    for remark in remarks:
        by_message[remark.message].append(remark)
    for message, alike in by_message.items():
        by_shape[_shape(message)] += alike
    return sorted(map(Cause, by_shape.values()), key=lambda cause: -cause.count)


def logged(run: Run, level: Level, *, first: int) -> list[Cause]:
    """The causes among a run's first entries of a level."""
    entries = run.log.filter(level=level).exclude(record="").values_list(*Remark._fields)
    return by_cause(map(Remark._make, entries[:first]))


def _shape(message: str) -> str:
    return PARTICULAR.sub("…", message)
