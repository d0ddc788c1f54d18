"""Taking numbers from series, and freezing the documents that get them."""

from collections import defaultdict
from collections.abc import Sequence

from django.db import IntegrityError, transaction
from django.db.models import Q

from background.actors import Actor
from billing.calc.errors import RuleError
from billing.calc.numbering import document_number
from billing.db.sql import as_array, execute, update_rows
from billing.invoicing.documents import Header
from billing.models import Account, Company, Document, NumberSeries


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
            execute(_COMPLETE, series.pk, first, series.company_id, actor.name, actor.run_id, ids, "\n".join(numbers))
        except IntegrityError as error:
            if "number_unique" not in str(error):
                raise
            raise RuleError(f"The series {series} has reached numbers that are in use. Start a new series.") from None
        series.issued += len(block)
    update_rows(NumberSeries, "issued", [(series.pk, series.issued) for series in all_series])


@transaction.atomic
def start_series(series: NumberSeries) -> None:
    """Save a new series, which takes over from the company's current one for that type."""
    check_series(series)
    NumberSeries.objects.filter(company=series.company, type=series.type, retired=False).update(retired=True)
    series.save()


def check_series(series: NumberSeries) -> None:
    """Refuse a series that would run into numbers that another has issued or will issue."""
    others = NumberSeries.objects.filter(company=series.company, format=series.format).exclude(pk=series.pk)
    for other in others:
        if other.type != series.type and not other.retired:
            raise RuleError(f"The company's {other.get_type_display().lower()}s already use this format.")
        if other.issued and series.first_number < other.next_number and "{year}" not in series.format:
            raise RuleError(f"Numbers below {other.next_number} are taken in this format. Start from there or above.")
    latest = Document.objects.order_by("-date").values_list("date", flat=True).first()
    number = latest and document_number(series.format, series.first_number, latest)
    if Document.objects.filter(company=series.company, number=number).exclude(number="").exists():
        raise RuleError(f"The number {number} is taken. Choose another format or first number.")
