"""What an operation tells the door that called it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Generic, NamedTuple, TypeVar

from billing.calc.errors import NotEligible, RuleError

Done = TypeVar("Done")
Record = TypeVar("Record")


@dataclass
class OperationResult(Generic[Done]):
    """Nothing is written for a record that is refused, and the others go ahead.

    A record's key is its id or, where the operation was given values to save, their position in that list.
    """

    done: list[Done] = field(default_factory=list)
    refused: list[tuple[int, RuleError]] = field(default_factory=list)
    warnings: list[tuple[int, str]] = field(default_factory=list)

    def refuse(self, key: int, error: RuleError) -> None:
        self.refused.append((key, error))

    def warn(self, key: int, message: str) -> None:
        self.warnings.append((key, message))

    def eligible(
        self, keys: Iterable[int], found: Mapping[int, Record], *statuses: str, otherwise: str = ""
    ) -> list[Record]:
        """The records that exist and have one of these statuses, if any are given. `otherwise` may hold {status}."""
        kept = []
        for key in keys:
            record: Any = found.get(key)
            if record is None:
                self.refuse(key, NotEligible("It no longer exists."))
            elif statuses and record.status not in statuses:
                self.refuse(key, NotEligible(otherwise.format(status=record.status)))
            else:
                kept.append(record)
        return kept

    def required(self) -> list[Done]:
        """For a caller that wants all or nothing: raises the first refusal."""
        if self.refused:
            raise self.refused[0][1]
        return self.done


class Effect(StrEnum):
    CREATED = "created"
    UPDATED = "updated"
    UNCHANGED = "unchanged"


class Saved(NamedTuple):
    position: int
    id: int
    effect: Effect
