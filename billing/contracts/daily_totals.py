"""What is billed and how MRR changes, by day, kept up to date by the operations that move them."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date
from decimal import Decimal

from billing.calc.mrr import mrr_steps
from billing.db.contracts import LoadedContract
from billing.db.documents import Header
from billing.db.sql import as_array, execute
from billing.models.summaries import Figure

Amounts = dict[tuple[int, str, date], Decimal]  # by company id, currency and day

# Takes in the day's rows that no other transaction holds, so the table stays small and nobody waits.
_ADD = """
    WITH added AS (
        SELECT %s::text AS figure, * FROM unnest(%s::bigint[], %s::text[], %s::date[], %s::numeric[])
                                          amounts (company_id, currency, day, amount)
    ), taken_in AS (
        DELETE FROM billing_dailytotal WHERE id = ANY (ARRAY(
            SELECT id FROM added JOIN billing_dailytotal t USING (figure, company_id, currency, day)
            FOR UPDATE OF t SKIP LOCKED))
        RETURNING figure, company_id, currency, day, amount
    )
    INSERT INTO billing_dailytotal (figure, company_id, currency, day, amount)
    SELECT figure, company_id, currency, day, sum(amount) FROM (TABLE added UNION ALL TABLE taken_in) both_sides
    GROUP BY 1, 2, 3, 4 HAVING sum(amount) <> 0
"""


def count_billed(documents: Iterable[Header]) -> None:
    amounts: Amounts = defaultdict(Decimal)
    for document in documents:
        amounts[document.company_id, document.currency, document.date] += document.net
    _add(Figure.BILLED, amounts)


def count_mrr(contracts: Iterable[LoadedContract], *, instead_of: Iterable[LoadedContract] = ()) -> None:
    _add(Figure.MRR, mrr_by_day(contracts, instead_of))


def mrr_by_day(contracts: Iterable[LoadedContract], less: Iterable[LoadedContract] = ()) -> Amounts:
    """Drafts have none."""
    amounts: Amounts = defaultdict(Decimal)
    for sign, side in ((1, contracts), (-1, less)):
        for contract in side:
            for day, step in () if contract.is_draft else mrr_steps(contract.lines):
                amounts[contract.company_id, contract.currency, day] += sign * step
    return amounts


def _add(figure: Figure, amounts: Amounts) -> None:
    if rows := [(*key, amount) for key, amount in amounts.items() if amount]:
        execute(_ADD, figure.value, *map(as_array, zip(*rows, strict=True)))
