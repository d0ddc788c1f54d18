from django.db import transaction

from billing.calc.errors import RuleError
from billing.ledger.books import load_books
from billing.ledger.due import reopen
from billing.ledger.events import Actor, record
from billing.models import ContractLine


@transaction.atomic
def set_hold(contract_id: int, line_number: int, *, held: bool, actor: Actor) -> None:
    """Hold a line, or release it. A released line catches up at the next bill run."""
    book = load_books([contract_id], lock=True)[contract_id]
    line = next((line for line in book.lines if line.number == line_number), None)
    if line is None:
        raise RuleError(f"{book.reference} has no line {line_number}.")
    if line.held == held:
        raise RuleError(f"Line {line_number} of {book.reference} is {'already' if held else 'not'} on hold.")
    ContractLine.objects.filter(id=line.id).update(held=held)
    if not held:
        reopen([(book, line, line.start)])
    record(actor, [(book.id, f"{'Held' if held else 'Released'} line {line_number}")])
