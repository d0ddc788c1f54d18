"""Recording usage, so that Billing prices its period again."""

from collections.abc import Sequence
from datetime import date
from decimal import Decimal

from billing.calc.errors import RuleError
from billing.calc.lines import Line
from billing.contracts.loading import LoadedContract
from billing.contracts.reopening import reopen
from billing.db.sql import copy_rows
from billing.models import Usage


def check_usage(line: Line, day: date) -> None:
    """Refuse usage that would never be billed."""
    if not line.metered:
        raise RuleError(f"Line {line.number} is not a usage line.")
    if day < line.start:
        raise RuleError(f"Line {line.number} starts on {line.start}, after this usage.")
    if line.end and day > line.end:
        raise RuleError(f"Line {line.number} ends on {line.end}, before this usage.")
    if line.billed_elsewhere_through and day <= line.billed_elsewhere_through:
        raise RuleError(f"Line {line.number} was billed elsewhere through {line.billed_elsewhere_through}.")


def add_usage(records: Sequence[tuple[str, LoadedContract, Line, date, Decimal]]) -> None:
    """Each record has a new usage id and has been checked. The books must have been loaded under lock."""
    copy_rows(
        Usage,
        "reference line_id date quantity",
        ((reference, line.id, day, quantity) for reference, _, line, day, quantity in records),
    )
    reopen((contract, line, day) for _, contract, line, day, _ in records)
