"""What is wrong with a file, by row and column."""

from collections.abc import Iterable
from typing import NamedTuple

MOST_FAULTS = 1000


class Fault(NamedTuple):
    """Row 0 stands for the file as a whole. Rows are numbered as a spreadsheet shows them."""

    row: int
    column: str
    message: str

    def __str__(self) -> str:
        place = [f"{name} {value}" for name, value in (("row", self.row), ("column", self.column)) if value]
        return f"{', '.join(place)}: {self.message}" if place else self.message


class BadFile(Exception):
    """The file was refused, and nothing changed."""

    def __init__(self, faults: Iterable[Fault]) -> None:
        self.faults = sorted(faults, key=lambda fault: fault.row)
        super().__init__("\n".join(map(str, self.faults)))

    @classmethod
    def because(cls, message: str, *, row: int = 0) -> "BadFile":
        return cls([Fault(row, "", message)])


class BadCell(ValueError):
    """A value that cannot be taken. The message says why."""

    def __init__(self, message: str, column: str = "") -> None:
        super().__init__(message)
        self.column = column


class Faults(list[Fault]):
    """Gathers faults, so that a file's are reported together."""

    def add(self, row: int, column: str, message: str) -> None:
        self.append(Fault(row, column, message))
        if len(self) >= MOST_FAULTS:
            raise BadFile([Fault(0, "", f"Checking stopped after {MOST_FAULTS} faults."), *self])


def quoted(text: str) -> str:
    """A user's text, fit for one line of a message."""
    shown = "".join(character if character.isprintable() else repr(character)[1:-1] for character in text[:60])
    return f"“{shown}{'…' if len(text) > 60 else ''}”"
