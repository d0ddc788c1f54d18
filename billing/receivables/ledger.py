"""Some accounts' open items, locked and in memory. Every posting and allocation is made here."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import date
from decimal import Decimal
from itertools import repeat
from operator import attrgetter

from background.actors import Actor
from billing.catalogue.open_days import OpenDays
from billing.db.receivables import ALLOCATIONS, DEBITS, ITEMS, Book, Debit, Item, Link, Money
from billing.db.sql import as_array, fetch, fetch_set, lock_rows, new_ids, references_of
from billing.history.trail import record_many
from billing.models import Account, Allocation, BillingSettings, Company, OpenItem

Kind = OpenItem.Kind
_BY_AGE = attrgetter("date", "id")


def oldest_first(items: Iterable[Item]) -> list[Item]:
    return sorted(items, key=_BY_AGE)


class _Ids:
    """Ids for new rows, taken from the database in blocks that grow."""

    def __init__(self, model: type[Allocation | OpenItem], expected: int) -> None:
        self._model, self._block = model, max(expected, 2)
        self._left: Iterator[int] = iter(())

    def take(self) -> int:
        if not (key := next(self._left, 0)):
            self._left, self._block = iter(new_ids(self._model, self._block)), self._block * 4
            key = next(self._left)
        return key


class Ledger:
    """An account's items and allocations change only under the lock of the account's row. Call `save` at the end."""

    def __init__(self, account_ids: Collection[int], actor: Actor) -> None:
        lock_rows(Account, account_ids)
        self.actor, self.settings, self._open_days = actor, BillingSettings.current(), OpenDays.held()
        self.items: dict[int, Item] = {}
        self._books: dict[Book, list[Item]] = defaultdict(list)
        self._links: dict[int, Link] = {}
        self._links_of: dict[int, list[Link]] = defaultdict(list)
        self._new_items: list[Item] = []
        self._new_links: list[Link] = []
        self._was_open: dict[Item, bool] = {}
        self._changed_debits: set[Debit] = set()
        self._item_ids, self._link_ids = _Ids(OpenItem, len(account_ids)), _Ids(Allocation, len(account_ids))
        self._account_ids = account_ids

    @classmethod
    def of_items(cls, item_ids: Collection[int], actor: Actor) -> "Ledger":
        sql = "SELECT account_id FROM billing_openitem WHERE id = ANY (%s::bigint[])"
        ledger = cls(fetch_set(sql, as_array(item_ids)), actor)
        ledger.load(item_ids)
        return ledger

    def booking_day(self, item: Item, *not_before: date | None) -> date:
        """The one place that says from which day a posting, an allocation or an item that comes late counts."""
        return self._open_days.first_from(item.company_id, max([item.date, *filter(None, not_before)]))

    # Reading

    def load_open(self) -> None:
        self.load_where("open <> 0", account_id=self._account_ids)

    def load(self, item_ids: Iterable[int]) -> None:
        self.load_where(id={key for key in item_ids if key not in self.items})

    def load_where(self, *conditions: str, **among: Collection[int]) -> list[Item]:
        where = " AND ".join([*conditions, *(f"{column} = ANY (%s::bigint[])" for column in among)])
        sql = f"SELECT {ITEMS.select} FROM billing_openitem i WHERE {where}"
        rows = fetch(sql, *map(as_array, among.values())) if all(among.values()) else []
        found = ITEMS.read(rows)
        for item in found:
            if item.id not in self.items:
                self._take(item)
        return [self.items[item.id] for item in found]

    def load_allocations(self, item_ids: Collection[int]) -> None:
        """Those of these items, and the items on their other side. Before anything is undone."""
        sql = f"SELECT {ALLOCATIONS.select} FROM billing_allocation a WHERE {{}}_id = ANY (%s::bigint[])"
        sql, ids = f"{sql.format('debit')} UNION {sql.format('credit')} ORDER BY id", as_array(item_ids)
        links = [
            link for link in ALLOCATIONS.read(fetch(sql, ids, ids) if item_ids else []) if link.id not in self._links
        ]
        for link in links:
            self._remember(link)
        self.load(key for link in links for key in (link.debit_id, link.credit_id))

    def _take(self, item: Item) -> None:
        self.items[item.id] = item
        self._books[item.book].append(item)

    def _remember(self, link: Link) -> None:
        self._links[link.id] = link
        if link.reverses_id:
            self._links[link.reverses_id].left += link.amount
        else:
            link.left = link.amount
            self._links_of[link.debit_id].append(link)
            self._links_of[link.credit_id].append(link)

    def books(self) -> Iterator[Book]:
        return iter(list(self._books))

    def in_book(self, book: Book) -> list[Item]:
        return self._books.get(book, [])

    def owed(self, book: Book) -> list[Item]:
        """Oldest first."""
        return oldest_first(item for item in self.in_book(book) if item.open > 0)

    def credits(self, book: Book) -> list[Item]:
        return oldest_first(item for item in self.in_book(book) if item.open < 0)

    def allocations(self, item: Item) -> list[Link]:
        """Those that are loaded and still stand, the latest first."""
        return sorted((link for link in self._links_of[item.id] if link.left), key=_BY_AGE, reverse=True)

    def allocation(self, key: int) -> Link:
        return self._links[key]

    # Writing

    def post_payment(self, payment: Money, kind: str, book: Book, total: Decimal, not_before: date | None) -> Item:
        day = payment.date
        item = Item(*book, kind, payment.reference, day, day, day, total, total, payment_id=payment.id)
        item.booked_on = self.booking_day(item, not_before)
        return self._post(item, self.settings.bank_account)

    def write_off(self, item: Item, day: date, note: str, payment_id: int | None = None) -> Item:
        day, rest = self.booking_day(item, day, item.booked_on, item.reopened_on), -item.open
        posting = Item(*item.book, Kind.WRITE_OFF, item.number, day, day, day, rest, rest, 0, payment_id, note=note)
        self.settle(self._post(posting, self.settings.bad_debt_account), item)
        return posting

    def reverse(self, posting: Item, day: date) -> None:
        """Undo its allocations, which must be loaded, and post its opposite to the accounts that it went to."""
        day = self.booking_day(posting, day, posting.booked_on, *(link.date for link in self.allocations(posting)))
        for link in self.allocations(posting):
            self.undo(link, day)
        total = -posting.total
        opposite = Item(*posting.book, Kind.REVERSAL, posting.number, day, day, day, total, total)
        opposite.payment_id, opposite.reverses_id = posting.payment_id, posting.id
        self.settle(self._post(opposite, posting.ledger_account, posting.receivable_account), posting)

    def _post(self, item: Item, ledger_account: str, receivable_account: str = "") -> Item:
        item.id, item.ledger_account = self._item_ids.take(), ledger_account
        item.receivable_account = receivable_account or self.settings.receivable_account
        self._take(item)
        self._new_items.append(item)
        return item

    def settle(self, one: Item, other: Item, most: Decimal | None = None) -> Decimal:
        """Allocate all that a debit and a credit, in either order, have open. Returns how much that was."""
        debit, credit = (one, other) if one.total > 0 else (other, one)
        amount = min(debit.open, -credit.open) if most is None else min(debit.open, -credit.open, most)
        if amount > 0:
            day = self.booking_day(debit, debit.booked_on, debit.reopened_on, credit.booked_on, credit.reopened_on)
            self._link(Link(debit.id, credit.id, amount, day))
        return amount

    def undo(self, link: Link, day: date, most: Decimal | None = None, cause: Item | None = None) -> Decimal:
        debit, credit = self.items[link.debit_id], self.items[link.credit_id]
        amount, day = link.left if most is None else min(link.left, most), self.booking_day(debit, day, link.date)
        if amount > 0:
            self._link(Link(debit.id, credit.id, -amount, day, link.id, cause.id if cause else None))
            for item in (debit, credit):
                item.reopened_on = max(day, item.reopened_on or day)
        return amount

    def _link(self, link: Link) -> None:
        debit, credit = self.items[link.debit_id], self.items[link.credit_id]
        self._was_open.setdefault(debit, debit.open > 0)
        debit.open -= link.amount
        credit.open += link.amount
        link.id = self._link_ids.take()
        self._remember(link)
        self._new_links.append(link)

    def set_debit(self, debit: Debit, status: str, **values: object) -> None:
        for name, value in {"status": status, **values}.items():
            setattr(debit, name, value)
        if item := self.items.get(debit.item_id):
            item.in_collection = status == "pending"
        self._changed_debits.add(debit)

    def _insert_postings(self, postings: list[Item]) -> None:
        if postings:
            companies = references_of(Company, {each.company_id for each in postings})
            accounts = references_of(Account, {each.account_id for each in postings})
            ITEMS.insert(
                postings,
                company_reference=[companies[each.company_id] for each in postings],
                account_reference=[accounts[each.account_id] for each in postings],
            )

    def save(self, *, settled_as: str = "paid", unpaid: Collection[int] = ()) -> None:
        """The trail says `settled_as` of the invoices that are no longer open, but "credited" of the `unpaid` items."""
        self._insert_postings(self._new_items)
        ALLOCATIONS.insert(self._new_links, by=repeat(str(self.actor)))
        DEBITS.update(list(self._changed_debits), "status", "collected_by_id", "returned_by_id", "stops_collection")
        record_many(self.actor, "allocation", "made", [link.id for link in self._new_links])
        turned = defaultdict(list)
        for item, was_open in self._was_open.items():
            if item.document_id and was_open != bool(item.open):
                action = "reopened" if item.open else "credited" if item.id in unpaid else settled_as
                turned[action].append(item.document_id)
        for action, document_ids in turned.items():
            record_many(self.actor, "document", action, document_ids)
        for pending in (self._new_items, self._new_links, self._changed_debits, self._was_open):
            pending.clear()
