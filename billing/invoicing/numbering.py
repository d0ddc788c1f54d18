"""Taking numbers from series, and freezing the documents that get them."""

from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter

from django.db import IntegrityError

from background.actors import Actor
from billing.calc.errors import RuleError
from billing.calc.numbering import document_number
from billing.db.documents import Header
from billing.db.sql import as_array, execute
from billing.invoicing.series import lock_series, series_for
from billing.models import Account, Company


def _frozen(party: type[Account | Company]) -> str:
    fields = ", ".join(f"'{name}', {name}" for name in party.FROZEN)
    return f"SELECT jsonb_build_object({fields}) FROM {party._meta.db_table}"


_COMPLETE = f"""
    UPDATE billing_document d
    SET status = 'complete', series_id = %s, serial = %s + taken.position - 1, number = taken.number,
        seller = ({_frozen(Company)} WHERE id = %s), buyer = ({_frozen(Account)} WHERE id = d.account_id),
        closed_at = now(), closed_by = %s, closed_run = %s
    FROM unnest(%s::bigint[], string_to_array(%s, E'\\n')) WITH ORDINALITY taken (id, number, position)
    WHERE d.id = taken.id
"""


def number_and_freeze(drafts: Sequence[Header], actor: Actor) -> None:
    """Complete locked drafts, in the order of their dates. Call it last: the series stay locked until the commit."""
    blocks = defaultdict(list)
    for draft in sorted(drafts, key=attrgetter("date", "id")):
        blocks[draft.company_id, draft.type, draft.date.year].append(draft)
    if not blocks:
        return
    current = lock_series(company_id for company_id, _, _ in blocks)
    for (company_id, kind, year), block in blocks.items():
        series = series_for(current, company_id, kind, year, actor)
        first = series.next_number
        numbers = [document_number(series.format, serial, year) for serial in range(first, first + len(block))]
        try:
            ids = as_array(draft.id for draft in block)
            execute(_COMPLETE, series.pk, first, company_id, str(actor), actor.run_id, ids, "\n".join(numbers))
        except IntegrityError as error:
            if error.__cause__.diag.constraint_name != "number_unique":  # type: ignore[union-attr]
                raise
            raise RuleError(f"The series {series} has reached numbers that are in use. Start a new series.") from None
        series.issued += len(block)
        series.save(update_fields=["issued"])
