"""What a payment does to the books, once a rule or a clerk has said what it is for."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import date
from decimal import Decimal

from background.actors import Actor
from billing.db.receivables import Book, Debit, Item, Link, Money
from billing.db.sql import as_array, fetch_dict
from billing.models import Payment
from billing.receivables.ledger import Kind, Ledger, oldest_first
from billing.receivables.named_debits import load_debits
from billing.receivables.naming import Reason, Waits, open_sum

# How many times what was paid a return may be, with the bank's charges. Less, if the bank has not marked it.
_WITH_CHARGES, _WITH_CHARGES_UNMARKED = Decimal(2), Decimal("1.1")


class Cashbook(Ledger):
    """Each method applies one payment or, raising Waits, changes nothing."""

    def __init__(self, account_ids: Collection[int], payments: Sequence[Money], actor: Actor) -> None:
        super().__init__(account_ids, actor)
        self.load_open()
        self._debits: dict[int, Debit] = {}
        # A payment whose match was undone counts again from the day of that, or the bank would hold it twice.
        sql = "SELECT payment_id, max(booked_on) FROM billing_openitem WHERE payment_id = ANY (%s::bigint[]) GROUP BY 1"
        seen = [payment.id for payment in payments if payment.reason]
        self._undone_on: dict[int, date] = fetch_dict(sql, as_array(seen)) if seen else {}

    def load_debits(self, debits: Collection[Debit]) -> None:
        """Afresh, now that their accounts are locked."""
        if debits:
            self._keep(load_debits("id = ANY (%s::bigint[])", as_array({debit.id for debit in debits})))
            self.load(debit.item_id for debit in debits)

    def load_for_returns(self, item_ids: Collection[int]) -> None:
        """How these invoices were paid, and where else those payments went."""
        if not item_ids:
            return
        self.load(item_ids)
        self.load_allocations(item_ids)
        self._keep(load_debits("item_id = ANY (%s::bigint[])", as_array(item_ids)))
        credits = {link.credit_id for key in item_ids for link in self.allocations(self.items[key])}
        collected = {debit.collected_by_id for debit in self._debits.values() if debit.collected_by_id}
        accounts = {self.items[key].account_id for key in item_ids}
        credits.update(item.id for item in self.load_where(payment_id=collected, account_id=accounts))
        self.load_allocations(credits)
        self.load_allocations({link.debit_id for key in credits for link in self.allocations(self.items[key])})

    def _keep(self, debits: Iterable[Debit]) -> None:
        self._debits = {debit.id: debit for debit in debits} | self._debits

    def current(self, debits: Iterable[Debit]) -> list[Debit]:
        return [self._debits[debit.id] for debit in debits]

    def _enter(self, payment: Money, kind: str, book: Book, amount: Decimal) -> Item:
        is_first = payment.status != Payment.Status.MATCHED
        payment.account_id = book.account_id if is_first or payment.account_id == book.account_id else None
        payment.status, payment.company_id = Payment.Status.MATCHED, book.company_id
        return self.post_payment(payment, kind, book, -amount, self._undone_on.get(payment.id))

    def pay(self, payment: Money, book: Book, items: Sequence[Item], amount: Decimal | None = None) -> None:
        """In the order given, after the credit notes among them. The rest is the account's credit."""
        invoices = [item for item in items if item.open > 0]
        for credit in items:
            for invoice in invoices if credit.open < 0 else ():
                self.settle(credit, invoice)
        if not (amount := payment.amount if amount is None else amount):
            return
        credit = self._enter(payment, Kind.PAYMENT, book, amount)
        for invoice in invoices:
            if not credit.open:
                break
            if self.settle(credit, invoice) and 0 < invoice.open <= self.settings.payment_tolerance:
                self.write_off(invoice, credit.booked_on, "Within the tolerance", payment.id)

    def pay_named(self, payment: Money, named: Sequence[Item], then: Collection[int] = ()) -> None:
        """Any rest goes first to those of `then` that the same account owes."""
        if not any(item.open > 0 for item in named):
            raise Waits(Reason.NOTHING_OPEN)
        further = [item for item in self.owed(named[0].book) if item.id in then and item not in named] if then else []
        if len(named) == 1:
            self.pay(payment, named[0].book, [*named, *further])
            return
        books = defaultdict(list)
        for item in sorted(oldest_first(named), key=lambda item: item.open != payment.amount):
            books[item.book].append(item)
        if len(books) == 1:
            self.pay(payment, named[0].book, books[named[0].book] + further)
            return
        if len({book.company_id for book in books}) > 1:
            raise Waits(Reason.WHICH_COMPANY)
        if open_sum(named) != payment.amount or any(open_sum(items) < 0 for items in books.values()):
            raise Waits(Reason.SEVERAL_ACCOUNTS)
        for book, items in books.items():
            self.pay(payment, book, items, open_sum(items))

    def collect(self, payment: Money, debits: Sequence[Debit]) -> None:
        """The bank's credit for these debits. One whose invoice has been paid meanwhile is the account's credit."""
        if len(debits) > 1 and sum(debit.amount for debit in debits) != payment.amount:
            raise Waits(Reason.LUMP_DIFFERS)
        for debit in debits:
            invoice = self.items[debit.item_id]
            self.set_debit(debit, "collected", collected_by_id=payment.id)
            self.pay(payment, invoice.book, [invoice], debit.amount if len(debits) > 1 else None)

    def refund(self, payment: Money, book: Book, first: Sequence[Item] = ()) -> None:
        debit = self._enter(payment, Kind.REFUND, book, payment.amount)
        for credit in (*first, *self.credits(book)):
            self.settle(debit, credit)

    def return_debits(self, payment: Money, debits: Sequence[Debit]) -> None:
        if not debits or any(debit.status != "collected" for debit in debits):
            raise Waits(Reason.NOT_PAID)
        if len(debits) > 1 and sum(debit.amount for debit in debits) != -payment.amount:
            raise Waits(Reason.LUMP_DIFFERS)
        for debit in debits:
            invoice = self.items[debit.item_id]
            parts = [item for item in self.in_book(invoice.book) if item.payment_id == debit.collected_by_id]
            parts = [part for part in parts if part.kind == Kind.PAYMENT]
            links = [link for link in self.allocations(invoice) if self.items[link.credit_id] in parts]
            amount = debit.amount if len(debits) > 1 else -payment.amount
            self._take_back(payment, invoice.book, amount, links, parts, most=debit.amount)
            self.set_debit(debit, "returned", returned_by_id=payment.id, stops_collection=True)

    def return_named(self, payment: Money, invoices: Sequence[Item], *, any_excess: bool = False) -> None:
        """What exceeds the payments that it takes back, such as the bank's charge, is left for the account to pay."""
        if len({invoice.book for invoice in invoices}) > 1:
            raise Waits(Reason.SEVERAL_ACCOUNTS)
        amount = -payment.amount
        links = [link for invoice in invoices for link in self.allocations(invoice) if self._is_payment(link, payment)]
        links.sort(key=lambda link: amount not in (link.left, -self.items[link.credit_id].total))
        credits = list(dict.fromkeys(self.items[link.credit_id] for link in links))
        paid = sum(self._returnable(credit) for credit in credits)
        most = paid * (_WITH_CHARGES if payment.is_return else _WITH_CHARGES_UNMARKED)
        if not paid or (amount > most and not any_excess):
            raise Waits(Reason.NOT_PAID)
        self._take_back(payment, invoices[0].book, amount, links, credits, most=amount)
        for debit in self._debits.values():
            if debit.status in ("pending", "collected") and self.items.get(debit.item_id) in invoices:
                self.set_debit(debit, "returned", returned_by_id=payment.id, stops_collection=True)

    def _is_payment(self, link: Link, returned: Money) -> bool:
        credit = self.items[link.credit_id]
        return credit.kind == Kind.PAYMENT and credit.date <= returned.date

    def _paid_with(self, credit: Item) -> list[Link]:
        """The allocations that a return can undo: not those to an earlier return or a refund."""
        return [link for link in self.allocations(credit) if self.items[link.debit_id].kind == Kind.INVOICE]

    def _returnable(self, credit: Item) -> Decimal:
        return sum((link.left for link in self._paid_with(credit)), -credit.open)

    def _take_back(
        self, payment: Money, book: Book, amount: Decimal, links: list[Link], credits: list[Item], *, most: Decimal
    ) -> None:
        """Undo `links`; then take what is left of the `credits`; then undo what else those paid."""
        debit = self._enter(payment, Kind.RETURN, book, -amount)
        excess = max(amount - most, Decimal(0))

        def undo(links: Iterable[Link]) -> None:
            for link in links:
                if freed := self.undo(link, debit.booked_on, debit.open - excess, cause=debit):
                    self.settle(debit, self.items[link.credit_id], freed)
                    self._revoke_tolerance(link, debit.booked_on)

        undo(links)
        for credit in credits:
            self.settle(debit, credit, debit.open - excess)
            undo(self._paid_with(credit))

    def _revoke_tolerance(self, link: Link, day: date) -> None:
        payment_id = self.items[link.credit_id].payment_id
        for other in self.allocations(self.items[link.debit_id]):
            if (credit := self.items[other.credit_id]).kind == Kind.WRITE_OFF and credit.payment_id == payment_id:
                self.reverse(credit, day)
