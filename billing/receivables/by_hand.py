"""What a clerk does with a payment: says what it is for, that it is not a customer's, or that its match was wrong."""

from collections.abc import Collection, Sequence
from datetime import date

from django.db import transaction

from background.actors import Actor
from billing.calc.errors import NotEligible, RuleError
from billing.db.receivables import PAYMENTS, Book, Item, Money
from billing.db.sql import as_array, fetch, fetch_set
from billing.history.permissions import check_may
from billing.history.trail import record_many
from billing.models import DirectDebit, OpenItem, Payment
from billing.receivables.applying import Cashbook
from billing.receivables.ledger import Kind, Ledger
from billing.receivables.named_debits import load_debits
from billing.receivables.naming import Reason, Waits
from billing.receivables.payments import lock_payments
from billing.results import OperationResult

Status = Payment.Status
_ALREADY = "It is already {status}."


def _locked(payment_id: int, actor: Actor, *statuses: str, otherwise: str) -> Money:
    check_may(actor, "change", Payment)
    result: OperationResult[Money] = OperationResult()
    result.done = result.eligible([payment_id], lock_payments([payment_id]), *statuses, otherwise=otherwise)
    return result.required()[0]


def _save(payments: Sequence[Money], reason: str, actor: Actor) -> None:
    for payment in payments:
        payment.reason = reason
    PAYMENTS.update(payments, "status", "reason", "account_id", "company_id")
    if payments:
        record_many(actor, "payment", payments[0].status, [payment.id for payment in payments])


@transaction.atomic
def match_by_hand(
    payment_id: int,
    *,
    item_ids: Collection[int] = (),
    collection_id: int | None = None,
    account_id: int | None = None,
    company_id: int | None = None,
    actor: Actor,
) -> None:
    """To these items, or to a collection, or else to the account as its credit. Money out is a return or a refund."""
    payment = _locked(payment_id, actor, "unmatched", otherwise=_ALREADY)
    debits = load_debits("collection_id = %s", collection_id) if collection_id else []
    accounts = set(OpenItem.objects.filter(pk__in=item_ids).values_list("account", flat=True))
    books = Cashbook(accounts.union(debit.account_id for debit in debits) or {account_id or 0}, [payment], actor)
    books.load(item_ids)
    books.load_debits(debits)
    items = [books.items[key] for key in item_ids if key in books.items]
    for item in (*items, *(books.items[debit.item_id] for debit in debits)):
        if item.currency != payment.currency or payment.company_id not in (None, item.company_id):
            raise RuleError(f"{item.number} is in another currency, or of another company, than the payment.")
    try:
        if debits:
            pending = [debit for debit in books.current(debits) if debit.status == "pending"]
            if sum(debit.amount for debit in pending) != payment.amount:
                raise Waits(Reason.LUMP_DIFFERS)
            books.collect(payment, pending)
        elif payment.amount > 0 and items:
            books.pay_named(payment, items)
        elif invoices := [item for item in items if item.total > 0]:
            books.load_for_returns([item.id for item in invoices])
            books.return_named(payment, invoices, any_excess=True)
        elif payment.amount > 0:
            books.pay(payment, _book(payment, account_id, company_id), [])
        else:
            book = items[0].book if items else _book(payment, account_id, company_id)
            books.refund(payment, book, [item for item in items if item.book == book])
    except Waits as waits:
        raise RuleError(Reason(waits.reason).label) from None
    books.save()
    _save([payment], Reason.BY_HAND, actor)


def _book(payment: Money, account_id: int | None, company_id: int | None) -> Book:
    if not account_id:
        raise RuleError("Choose an account, or what the payment is for.", "account")
    if not (company_id := payment.company_id or company_id):
        raise RuleError("Choose the company that the payment is for.", "company")
    return Book(company_id, account_id, payment.currency)


@transaction.atomic
def ignore_payments(payment_ids: Sequence[int], actor: Actor) -> OperationResult[Money]:
    """They are not a customer's, and post nothing."""
    check_may(actor, "change", Payment)
    result: OperationResult[Money] = OperationResult()
    result.done = result.eligible(payment_ids, lock_payments(payment_ids), "unmatched", otherwise=_ALREADY)
    for payment in result.done:
        payment.status = Status.IGNORED
    _save(result.done, Reason.BY_HAND, actor)
    return result


@transaction.atomic
def undo_match(payment_id: int, *, day: date, actor: Actor) -> None:
    """The payment waits again, for a person. What it posted is reversed on `day`."""
    payment = _locked(payment_id, actor, "matched", "ignored", otherwise="It is already waiting.")
    sql = "SELECT account_id FROM billing_openitem WHERE payment_id = %s"
    ledger = Ledger(fetch_set(sql, payment_id), actor)
    items = ledger.load_where(payment_id=[payment_id])
    undone = {item.reverses_id for item in items}
    standing = [item for item in items if item.kind != Kind.REVERSAL and item.id not in undone]
    ledger.load_allocations([item.id for item in standing])
    for item in standing:
        _check_not_paid_back(item, ledger)
    for item in standing:
        ledger.reverse(item, day)
    _put_back([item.id for item in standing if item.kind == Kind.RETURN], ledger)
    _restore_debits(payment_id, {item.account_id for item in standing}, ledger)
    ledger.save()
    payment.status, payment.account_id = Status.UNMATCHED, None
    _save([payment], Reason.UNDONE, actor)


def _check_not_paid_back(item: Item, ledger: Ledger) -> None:
    for link in ledger.allocations(item):
        if item.kind == Kind.PAYMENT and (debit := ledger.items[link.debit_id]).kind in (Kind.RETURN, Kind.REFUND):
            raise NotEligible(f"The {debit.kind} {debit.number} was set against it. Undo that one's match first.")


def _put_back(return_ids: list[int], ledger: Ledger) -> None:
    """What these returns undid, as far as it is still open."""
    sql = "SELECT debit_id, credit_id, -amount FROM billing_allocation WHERE cause_id = ANY (%s::bigint[]) ORDER BY id"
    undone = fetch(sql, as_array(return_ids))
    ledger.load(key for debit_id, credit_id, _ in undone for key in (debit_id, credit_id))
    for debit_id, credit_id, amount in undone:
        ledger.settle(ledger.items[debit_id], ledger.items[credit_id], amount)


def _restore_debits(payment_id: int, account_ids: set[int], ledger: Ledger) -> None:
    condition = """item_id IN (SELECT id FROM billing_openitem WHERE account_id = ANY (%s::bigint[]))
                   AND %s IN (collected_by_id, returned_by_id)"""
    debits = load_debits(condition, as_array(account_ids), payment_id)
    again = DirectDebit.objects.filter(item__in=[debit.item_id for debit in debits], status="pending")
    taken = set(again.values_list("item", flat=True))
    for debit in debits:
        waiting = "cancelled" if debit.item_id in taken else "pending"
        if debit.returned_by_id == payment_id:
            status = "collected" if debit.collected_by_id else waiting
            ledger.set_debit(debit, status, returned_by_id=None, stops_collection=False)
        else:
            ledger.set_debit(debit, waiting, collected_by_id=None)
