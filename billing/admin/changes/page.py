"""A change request as before and after."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from billing.admin.common.base import today
from billing.calc.errors import RuleError
from billing.changes.applying import expected_effect
from billing.models import ChangeRequest

FIGURES = {"mrr": "MRR", "tcv": "TCV"}


@dataclass
class Comparison:
    obstacle: str = ""
    effect: dict[str, Any] = field(default_factory=dict)  # as `changes.effects` describes it
    figures: list[tuple[str, str | None, str | None, Decimal | None]] = field(default_factory=list)
    lines: list[tuple[Any, Any]] = field(default_factory=list)  # before, which an added line lacks, and after
    lines_left_out: int = 0


def comparison(request: ChangeRequest, *, most_lines: int | None = None) -> Comparison | None:
    """What it did, or what it would do today. A rejected request has neither."""
    if request.status == ChangeRequest.Status.REJECTED:
        return None
    try:
        effect = request.effect or expected_effect(request, today())
    except RuleError as error:
        return Comparison(obstacle=str(error))
    before, after = effect["before"], effect["after"]
    old = {line["number"]: line for line in before["lines"]}
    lines = [(old.get(line["number"]), line) for line in after["lines"][:most_lines]]
    return Comparison(
        effect=effect,
        figures=[(label, before[key], after[key], _change(before[key], after[key])) for key, label in FIGURES.items()],
        lines=lines,
        lines_left_out=len(after["lines"]) - len(lines),
    )


def _change(before: str | None, after: str | None) -> Decimal | None:
    return None if before is None or after is None else Decimal(after) - Decimal(before)
