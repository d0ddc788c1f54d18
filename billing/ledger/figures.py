"""The figures that a contract takes from its lines: its dates, TCV and MRR."""

from collections.abc import Collection, Iterable, Sequence
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from background.keys import batched
from billing.calc.lines import Line, span
from billing.calc.money import ZERO
from billing.calc.worth import KeptPolicies, monthly_recurring_revenue, total_contract_value
from billing.ledger.books import Book, load_books
from billing.ledger.history import kept_policies
from billing.ledger.schedules import remake_schedules, reprice_schedules
from billing.ledger.sql import update_rows
from billing.models import Contract


class Figures(NamedTuple):
    """Named as Contract's columns."""

    start_date: date | None = None
    end_date: date | None = None
    tcv: Decimal | None = None
    mrr: Decimal = ZERO
    mrr_changes_on: date | None = None


FIGURE_COLUMNS = " ".join(Figures._fields)
_BOOKS_IN_MEMORY = 1000


def figures_of(lines: Sequence[Line], day: date = date.min, kept: KeptPolicies | None = None) -> Figures:
    """MRR is as of the day; for a draft, as of its start."""
    if not lines:
        return Figures()
    return Figures(*span(lines), total_contract_value(lines, kept or {}), *monthly_recurring_revenue(lines, day))


def refresh_drafts(contract_ids: Iterable[int]) -> None:
    """Call after editing the lines of drafts."""
    for batch in batched(contract_ids, _BOOKS_IN_MEMORY):
        drafts = [book for book in load_books(batch, lock=True).values() if book.status == Contract.Status.DRAFT]
        update_rows(Contract, FIGURE_COLUMNS, [(book.id, *figures_of(book.lines)) for book in drafts])


def revalue(touched: Sequence[tuple[Book, Line, date]], day: date, *, moved: Collection[int] = ()) -> None:
    """After these lines changed from these periods on, bring their schedules and their contracts' figures along.

    `moved` holds the ids of those that are new, or whose end has changed.
    """
    books = {book.id: book for book, _, _ in touched}.values()
    kept = kept_policies(line for book in books for line in book.lines)
    remake_schedules([each for each in touched if each[1].id in moved], kept)
    reprice_schedules([each for each in touched if each[1].id not in moved], kept)
    as_of = {Contract.Status.DRAFT.value: date.min, Contract.Status.EXPIRED.value: date.max}
    rows = [(book.id, *figures_of(book.lines, as_of.get(book.status, day), kept)) for book in books]
    update_rows(Contract, FIGURE_COLUMNS, rows)


def advance_mrr(books: Iterable[Book], day: date) -> None:
    """MRR moves with time alone, as lines and prices start and end."""
    stale = [book for book in books if book.mrr_changes_on and book.mrr_changes_on <= day]
    rows = [(book.id, *monthly_recurring_revenue(book.lines, day)) for book in stale]
    update_rows(Contract, "mrr mrr_changes_on", rows)
