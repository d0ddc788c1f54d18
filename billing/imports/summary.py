from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from billing.results import Effect

_EXAMPLES = 5


@dataclass
class Summary:
    """What an import did, or on a dry run would do."""

    noun: str
    counts: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    _remarks: Counter[str] = field(default_factory=Counter)
    _examples: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def remark(self, what: str, names: Iterable[str]) -> None:
        """Count something that happened on the side, keeping the first few names."""
        for name in names:
            self._remarks[what] += 1
            if self._remarks[what] <= _EXAMPLES:
                self._examples[what].append(name)

    @property
    def written(self) -> int:
        return self.counts[Effect.CREATED] + self.counts[Effect.UPDATED]

    def lines(self) -> list[str]:
        counts = ", ".join(f"{self.counts[outcome]} {outcome}" for outcome in Effect)
        remarks = [
            f"{what}: {count} ({', '.join(self._examples[what])}{', …' if count > _EXAMPLES else ''})"
            for what, count in self._remarks.items()
        ]
        return [f"{self.noun}: {counts}", *remarks, *self.notes]
