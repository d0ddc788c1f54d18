"""Match Payments: by the documents that a payment names, or else by its payer, or else not at all."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import date

from django.db import transaction
from django.db.models import QuerySet

from background.actors import Actor
from billing.calc.errors import NotEligible, NothingToDo
from billing.db.receivables import PAYMENTS, Book, Debit, Item, Money
from billing.db.sql import as_array, fetch
from billing.history.trail import record_many
from billing.models import Payment
from billing.receivables.applying import Cashbook
from billing.receivables.clues import Clues, find_clues
from billing.receivables.naming import Reason, Waits, named_items, open_sum
from billing.receivables.numbers import Trust
from billing.receivables.payers import IgnoringRules
from billing.receivables.payments import lock_payments
from billing.results import OperationResult

Status = Payment.Status
_BOOKS = """
    SELECT DISTINCT account_id, company_id, currency FROM billing_openitem WHERE account_id = ANY (%s::bigint[])
    UNION SELECT account_id, company_id, currency FROM billing_contract WHERE account_id = ANY (%s::bigint[])
"""


def to_match(day: date) -> QuerySet[Payment]:
    return Payment.objects.filter(status=Status.UNMATCHED, date__lte=day).exclude(reason=Reason.UNDONE)


@transaction.atomic
def match_payments(payment_ids: Sequence[int], *, day: date, actor: Actor) -> OperationResult[Money]:
    """Done are the payments that are now matched or ignored. One that waits has nothing to do, and says why."""
    result: OperationResult[Money] = OperationResult()
    payments = []
    for payment in result.eligible(payment_ids, lock_payments(payment_ids), "unmatched", otherwise="It is {status}."):
        if payment.date > day:
            result.refuse(payment.id, NotEligible(f"It is dated {payment.date}, after the run."))
        elif payment.reason == Reason.UNDONE:
            result.refuse(payment.id, NothingToDo(Reason.UNDONE.label))
        else:
            payments.append(payment)
    payments.sort(key=lambda payment: (payment.date, payment.id))
    reasons = [payment.reason for payment in payments]
    _Matcher(payments, actor).match()
    for payment in payments:
        if payment.status == Status.UNMATCHED:
            result.refuse(payment.id, NothingToDo(Reason(payment.reason).label))
        else:
            result.done.append(payment)
    changed = [payment for payment, reason in zip(payments, reasons, strict=True) if payment.reason != reason]
    PAYMENTS.update(changed, "status", "reason", "account_id", "company_id")
    for status in (Status.MATCHED, Status.IGNORED):
        record_many(actor, "payment", status, [payment.id for payment in result.done if payment.status == status])
    return result


class _Matcher:
    def __init__(self, payments: list[Money], actor: Actor) -> None:
        self.cases = list(zip(payments, find_clues(payments), strict=True))
        self.books = books = Cashbook({key for _, clues in self.cases for key in clues.account_ids()}, payments, actor)
        books.load(mention.known.id for _, clues in self.cases for rivals in clues.mentions for mention in rivals)
        books.load_debits([debit for _, clues in self.cases for debit in clues.debits])
        books.load_for_returns({key for payment, clues in self.cases if payment.amount < 0 for key in clues.item_ids()})
        self.books_of = _books_of({clues.payer_id for _, clues in self.cases if clues.payer_id})

    def match(self) -> None:
        """In date order. A later payment can make room for one that waited, such as a return for a duplicate."""
        cases = self.cases
        while len(waiting := [case for case in cases if not self._applies(*case)]) < len(cases):
            cases = waiting
        if strangers := [payment for payment, clues in cases if payment.reason in _STRANGERS and not clues.payer_id]:
            for payment in filter(IgnoringRules().apply_to, strangers):
                payment.status, payment.reason = Status.IGNORED, Reason.BY_RULE
        self.books.save()

    def _applies(self, payment: Money, clues: Clues) -> bool:
        try:
            payment.reason = self._money_in(payment, clues) if payment.amount > 0 else self._money_out(payment, clues)
        except Waits as waits:
            payment.reason = waits.reason
        return payment.status == Status.MATCHED

    def _named(self, payment: Money, clues: Clues) -> list[Item]:
        named = named_items(payment.amount, clues, self.books.items)
        if not named and (clues.names_other_company or payment.invoice):
            raise Waits(Reason.OTHER_COMPANY if clues.names_other_company else Reason.UNKNOWN_INVOICE)
        return named

    def _debits(self, payment: Money, clues: Clues, *statuses: str) -> list[Debit]:
        """A collection's id stands for all its debits, unless the payment shows itself to be for one of them."""
        debits = self.books.current(clues.debits)
        if not clues.is_lump:
            return debits
        named = clues.item_ids(debits=False)
        for chosen in ([debit for debit in debits if debit.status in each] for each in (statuses[:1], statuses)):
            if chosen and sum(debit.amount for debit in chosen) == abs(payment.amount):
                return chosen
        if chosen := [debit for debit in debits if debit.item_id in named or debit.account_id == clues.payer_id]:
            fitting = [debit for debit in chosen if debit.item_id in named or debit.amount == abs(payment.amount)]
            if len(fitting) == 1:
                return fitting
        raise Waits(Reason.LUMP_DIFFERS if any(debit.status in statuses for debit in debits) else Reason.NOTHING_OPEN)

    def _money_in(self, payment: Money, clues: Clues) -> str:
        if clues.debits:
            # The bank collects what its file held, though a clerk has cancelled some of it since.
            debits = self._debits(payment, clues, "pending", "cancelled")
            if any(debit.status not in ("pending", "cancelled") for debit in debits):
                # It may be a transfer that quotes the debit which came back.
                self.books.pay_named(payment, [self.books.items[debit.item_id] for debit in debits])
                return Reason.BY_DOCUMENT
            self.books.collect(payment, debits)
            return Reason.BY_DEBIT
        if named := self._named(payment, clues):
            if self._could_be_the_payers_own(payment, clues, named):
                raise Waits(Reason.AMBIGUOUS)
            self.books.pay_named(payment, named, clues.also)
            return Reason.BY_DOCUMENT
        if not clues.payer_id:
            names_foreign = any(hint.currency != payment.currency for hint in clues.hints)
            raise Waits(Reason.UNKNOWN_INVOICE if names_foreign else Reason.NO_CLUE)
        book = self._book(payment, clues.payer_id)
        self.books.pay(payment, book, self._to_pay(payment, self.books.owed(book)))
        return Reason.BY_PAYER

    def _could_be_the_payers_own(self, payment: Money, clues: Clues, named: list[Item]) -> bool:
        """Only the amount speaks for what it names, and the payer has an invoice of that amount too."""
        if not clues.payer_id or any(item.account_id == clues.payer_id for item in named):
            return False
        if any(mention.trust == Trust.FULL for rivals in clues.mentions for mention in rivals):
            return False
        owed = self.books.owed(named[0].book._replace(account_id=clues.payer_id))
        return any(item.open == payment.amount for item in owed)

    def _to_pay(self, payment: Money, owed: list[Item]) -> list[Item]:
        """Unless the amount points to it, an invoice that is disputed or in a collection is passed over."""
        exact = [item for item in owed if item.open == payment.amount]
        free = [item for item in owed if not item.held and not item.in_collection]
        near = [item for item in free if 0 < item.open - payment.amount <= self.books.settings.payment_tolerance]
        return sorted(exact, key=lambda item: item.held)[:1] or near[:1] or free

    def _money_out(self, payment: Money, clues: Clues) -> str:
        if clues.debits:
            self.books.return_debits(payment, self._debits(payment, clues, "collected"))
            return Reason.AS_RETURN
        named = self._named(payment, clues)
        if invoices := [item for item in named if item.total > 0]:
            if not payment.invoice and not payment.is_return:
                raise Waits(Reason.NOT_A_RETURN)
            self.books.return_named(payment, invoices)
            return Reason.AS_RETURN
        if not clues.payer_id:
            raise Waits(Reason.WHOSE_REFUND if named else Reason.MONEY_OUT)
        book = self._book(payment, clues.payer_id)
        # Money that came later cannot be what went back, though a credit note may be written after its refund.
        credits = [item for item in self.books.credits(book) if not item.payment_id or item.date <= payment.date]
        if open_sum(credits) > payment.amount:
            raise Waits(Reason.NO_CREDIT)
        self.books.refund(payment, book, [item for item in named if item.book == book] + credits)
        return Reason.AS_REFUND

    def _book(self, payment: Money, account_id: int) -> Book:
        """Where the money of a payer goes: to the one company that it can be for."""
        books = [book for book in self.books_of[account_id] if payment.company_id in (None, book.company_id)]
        fitting = [book for book in books if book.currency == payment.currency]
        if books and not fitting:
            raise Waits(Reason.OTHER_CURRENCY)
        if payment.company_id and (fitting or not self.books_of[account_id]):
            return Book(payment.company_id, account_id, payment.currency)
        if len(fitting) > 1:
            wanted = self.books.owed if payment.amount > 0 else self.books.credits
            fitting = [book for book in fitting if wanted(book)]
        if len(fitting) != 1:
            raise Waits(Reason.WHICH_COMPANY)
        return fitting[0]


_STRANGERS = (Reason.NO_CLUE, Reason.MONEY_OUT)


def _books_of(account_ids: Collection[int]) -> dict[int, list[Book]]:
    """The companies that have, or will have, billed each account, and in which currencies."""
    books = defaultdict(list)
    for account_id, company_id, currency in fetch(_BOOKS, *[as_array(account_ids)] * 2) if account_ids else ():
        books[account_id].append(Book(company_id, account_id, currency))
    return books
