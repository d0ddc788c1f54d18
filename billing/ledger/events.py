"""Who did what to a contract."""

from collections.abc import Iterable
from typing import NamedTuple
from uuid import UUID

from billing.ledger.sql import copy_rows
from billing.models import ContractEvent


class Actor(NamedTuple):
    """A user's name, empty for a command or a routine, and the run they act through, if any."""

    name: str = ""
    run_id: UUID | None = None


def record(actor: Actor, events: Iterable[tuple[int, str]]) -> None:
    """Each event is a contract's id and what happened to it."""
    copy_rows(ContractEvent, "contract_id what by run_id", ((*event, *actor) for event in events))
