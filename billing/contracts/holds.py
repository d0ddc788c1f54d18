from django.db import transaction

from background.actors import Actor
from billing.calc.errors import RuleError
from billing.contracts.events import happened
from billing.contracts.loading import load_contracts
from billing.contracts.reopening import reopen
from billing.db.contracts import LINES
from billing.history.permissions import check_may
from billing.history.trail import record
from billing.models import Contract


@transaction.atomic
def set_hold(contract_id: int, line_number: int, *, held: bool, actor: Actor) -> None:
    """Hold a line, or release it. A released line catches up at the next bill run."""
    check_may(actor, "change", Contract)
    contract = load_contracts([contract_id], lock=True)[contract_id]
    if not (line := contract.line(line_number)):
        raise RuleError(f"{contract.reference} has no line {line_number}.")
    if line.held == held:
        raise RuleError(f"Line {line_number} of {contract.reference} is {'already' if held else 'not'} on hold.")
    line.held = held
    LINES.update([line], "held")
    if not held:
        reopen([(contract, line, line.start)])
    old, new = ({f"line {line_number}": {"held": value}} for value in (not held, held))
    record(actor, [happened(contract, "edited", old, new)])
