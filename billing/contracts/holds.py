from django.db import transaction

from background.actors import Actor
from billing.calc.errors import RuleError
from billing.contracts.loading import load_contracts
from billing.contracts.reopening import reopen
from billing.history.trail import record
from billing.models import ContractLine


@transaction.atomic
def set_hold(contract_id: int, line_number: int, *, held: bool, actor: Actor) -> None:
    """Hold a line, or release it. A released line catches up at the next bill run."""
    contract = load_contracts([contract_id], lock=True)[contract_id]
    line = next((line for line in contract.lines if line.number == line_number), None)
    if line is None:
        raise RuleError(f"{contract.reference} has no line {line_number}.")
    if line.held == held:
        raise RuleError(f"Line {line_number} of {contract.reference} is {'already' if held else 'not'} on hold.")
    ContractLine.objects.filter(id=line.id).update(held=held)
    if not held:
        reopen([(contract, line, line.start)])
    record(actor, [(contract.id, f"{'Held' if held else 'Released'} line {line_number}")])
