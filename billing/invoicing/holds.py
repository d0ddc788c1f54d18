from dataclasses import asdict

from django.db import transaction

from background.actors import Actor
from billing.calc.errors import RuleError
from billing.calc.lines import Line
from billing.catalogue.tax_table import TaxTable
from billing.contracts.billed import load_entries
from billing.contracts.events import happened
from billing.contracts.reopening import reopen
from billing.db.contracts import LINES, LoadedContract
from billing.db.sql import as_array, execute, fetch_dict
from billing.history.permissions import check_may
from billing.history.trail import record
from billing.invoicing.discarding import discard
from billing.invoicing.documents import lock_documents, lock_with_drafts
from billing.invoicing.drafts import DraftDocument
from billing.invoicing.retaxing import edited, save_new_totals
from billing.models import Contract


@transaction.atomic
def set_hold(contract_id: int, line_number: int, *, held: bool, actor: Actor) -> None:
    """A held line comes off its drafts, and a released one catches up at the next bill run."""
    check_may(actor, "change", Contract)
    contracts = lock_with_drafts([contract_id])
    contract = contracts[contract_id]
    if not (line := contract.line(line_number)):
        raise RuleError(f"{contract.reference} has no line {line_number}.")
    if line.held == held:
        raise RuleError(f"Line {line_number} of {contract.reference} is {'already' if held else 'not'} on hold.")
    line.held = held
    LINES.update([line], "held")
    if held:
        _take_off_drafts(line, contracts, actor)
    else:
        reopen([(contract, line, line.start)])
    old, new = ({f"line {line_number}": {"held": value}} for value in (not held, held))
    record(actor, [happened(contract, "edited", old, new)])


def _take_off_drafts(line: Line, contracts: dict[int, LoadedContract], actor: Actor) -> None:
    """Its credits stay. A draft that holds nothing else is discarded."""
    sql = """SELECT e.id, document_id FROM billing_documentline e JOIN billing_document d ON d.id = document_id
             WHERE line_id = %s AND kind = 'charge' AND status = 'draft'"""
    headers = lock_documents(fetch_dict(sql, line.id).values())
    charges = fetch_dict(sql, line.id)  # Again, since a draft may have been completed while this waited.
    entries = load_entries(set(charges.values()))
    rest = {key: [entry for entry in listed if entry.id not in charges] for key, listed in entries.items()}
    discard([key for key, listed in rest.items() if not listed], contracts, actor)
    drafts = [DraftDocument(**asdict(headers[key]), entries=listed) for key, listed in rest.items() if listed]
    save_new_totals(drafts, TaxTable())
    execute("DELETE FROM billing_documentline WHERE id = ANY (%s::bigint[])", as_array(charges))
    record(actor, (edited(headers[draft.id], draft) for draft in drafts))
