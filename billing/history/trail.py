"""Who did what to a contract."""

from collections.abc import Iterable

from background.actors import Actor
from billing.db.sql import copy_rows
from billing.models import ContractEvent


def record(actor: Actor, events: Iterable[tuple[int, str]]) -> None:
    """Each event is a contract's id and what happened to it."""
    copy_rows(ContractEvent, "contract_id what by run_id", ((*event, actor.name, actor.run_id) for event in events))
