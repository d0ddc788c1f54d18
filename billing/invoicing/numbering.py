"""Taking numbers from series, and freezing the documents that get them."""

from collections import defaultdict
from collections.abc import Sequence

from django.db import IntegrityError
from django.db.models import Q

from background.actors import Actor
from billing.calc.errors import RuleError
from billing.calc.numbering import document_number
from billing.db.documents import Header
from billing.db.sql import as_array, execute, update_rows
from billing.models import Account, Company, NumberSeries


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


def _lock_series(wanted: Sequence[tuple[int, str]]) -> list[NumberSeries]:
    """The current series of each company and type, made on first use."""
    match = Q(*(Q(company=company, type=kind) for company, kind in wanted), _connector=Q.OR)
    current = NumberSeries.objects.filter(match, retired=False).order_by("company", "type")
    if current.count() < len(wanted):
        NumberSeries.objects.bulk_create(
            (
                NumberSeries(company_id=company, type=kind, format=NumberSeries.DEFAULT_FORMATS[kind])
                for company, kind in wanted
            ),
            ignore_conflicts=True,
        )
    series = list(current.select_for_update(no_key=True))
    # One that was retired while we waited has a successor by now.
    return series if len(series) == len(wanted) else _lock_series(wanted)


def number_and_freeze(drafts: Sequence[Header], actor: Actor) -> None:
    """Complete locked drafts. Call it last: the series stay locked until the transaction ends."""
    blocks = defaultdict(list)
    for draft in drafts:
        blocks[draft.company_id, draft.type].append(draft)
    if not blocks:
        return
    all_series = _lock_series(sorted(blocks))
    for series in all_series:
        block, first = blocks[series.company_id, series.type], series.next_number
        numbers = [document_number(series.format, serial, draft.date) for serial, draft in enumerate(block, first)]
        try:
            ids = as_array(draft.id for draft in block)
            execute(_COMPLETE, series.pk, first, series.company_id, str(actor), actor.run_id, ids, "\n".join(numbers))
        except IntegrityError as error:
            if error.__cause__.diag.constraint_name != "number_unique":  # type: ignore[union-attr]
                raise
            raise RuleError(f"The series {series} has reached numbers that are in use. Start a new series.") from None
        series.issued += len(block)
    update_rows(NumberSeries, ["issued"], [(series.pk, series.issued) for series in all_series])
