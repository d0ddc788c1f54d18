"""Recording usage, so that Billing prices its period again."""

import datetime
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from django.db import transaction

from background.actors import Actor
from billing.calc.errors import RuleError
from billing.calc.lines import Line
from billing.calc.money import plain
from billing.contracts.loading import load_headers, load_some_lines
from billing.contracts.reopening import reopen
from billing.db.contracts import USAGE, StoredUsage
from billing.db.sql import by_reference
from billing.history.permissions import check_may
from billing.history.trail import record_many
from billing.models import Usage
from billing.results import Effect, OperationResult, Saved


class GivenUsage(NamedTuple):
    reference: str
    contract_id: int
    line: int  # its number
    date: datetime.date
    quantity: Decimal


def check_usage(line: Line, day: datetime.date) -> None:
    """Refuse usage that would never be billed."""
    if not line.metered:
        raise RuleError(f"Line {line.number} is not a usage line.", "line")
    if day < line.start:
        raise RuleError(f"Line {line.number} starts on {line.start}, after this usage.", "date")
    if line.end and day > line.end:
        raise RuleError(f"Line {line.number} ends on {line.end}, before this usage.", "date")
    if line.billed_elsewhere_through and day <= line.billed_elsewhere_through:
        raise RuleError(f"Line {line.number} was billed elsewhere through {line.billed_elsewhere_through}.", "date")


@transaction.atomic
def record_usage(given: Sequence[GivenUsage], actor: Actor) -> OperationResult[Saved]:
    """A known id is counted once."""
    check_may(actor, "add", Usage)
    contracts = load_headers({each.contract_id for each in given}, lock=True)
    load_some_lines(contracts, ((each.contract_id, each.line) for each in given))
    found = by_reference(Usage, (each.reference for each in given), "line_id", "date", "quantity", "id")
    known = {reference: StoredUsage(reference, *values) for reference, values in found.items()}
    result: OperationResult[Saved] = OperationResult()
    accepted, touched = [], []
    for position, (reference, contract_id, number, day, quantity) in enumerate(given):
        contract = contracts[contract_id]
        try:
            if not (line := contract.line(number)):
                raise RuleError(f"{contract.reference} has no line {number}.", "line")
            usage = StoredUsage(reference, line.id, day, quantity)
            if earlier := known.get(reference):
                _check_repeat(usage, earlier)
            else:
                check_usage(line, day)
                known[reference] = usage
                touched.append((contract, line, day))
            accepted.append((position, earlier or usage, Effect.UNCHANGED if earlier else Effect.CREATED))
        except RuleError as error:
            result.refuse(position, error)
    new = [usage for _, usage, effect in accepted if effect == Effect.CREATED]
    USAGE.give_ids(new)
    USAGE.insert(new)
    reopen(touched)
    record_many(actor, "usage", "recorded", [usage.id for usage in new])
    result.done = [Saved(position, usage.id, effect) for position, usage, effect in accepted]
    return result


def _check_repeat(usage: StoredUsage, earlier: StoredUsage) -> None:
    if (usage.line_id, usage.date, usage.quantity) != (earlier.line_id, earlier.date, earlier.quantity):
        raise RuleError(
            f"“{usage.reference}” is already recorded, or given earlier, as {plain(earlier.quantity)} "
            f"on {earlier.date}{'' if earlier.line_id == usage.line_id else ' for another line'}. "
            "To correct it, add the difference under a new id.",
            "reference",
        )
