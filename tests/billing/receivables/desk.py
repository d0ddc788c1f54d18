"""A cashier's desk for tests: invoices to be paid, payments to match, and what is open afterwards."""

import csv
from decimal import Decimal
from itertools import count

from billing.db.receivables import Item, Money
from billing.exports.writing import export_csv
from billing.models import Account, OpenItem, Payment
from billing.receivables.elsewhere import bring_in
from billing.receivables.payments import record_payments
from tests.billing import office
from tests.billing.office import COMMAND, day

_ids = count(1)


def owes(number, amount, buyer="A", *, on="2026-01-01", due=None, currency="EUR", seller="MAIN"):
    """An unpaid invoice from another system, which is the quickest way to one with any number."""
    account = Account.objects.filter(reference=buyer).first() or office.account(buyer)
    book, amount = (office.company(seller).pk, account.pk, currency), Decimal(amount)
    [saved] = bring_in([Item(*book, "", number, day(on), day(due or on), day(on), amount, amount)], COMMAND).required()
    return OpenItem.objects.get(pk=saved.id)


def pay(amount, text="", *, on="2026-01-10", account=None, company=None, currency="EUR", id=None, **clues):
    payment = Money(id or f"p{next(_ids)}", day(on), Decimal(amount), currency, text=text, **clues)
    payment.named_account_id = account and Account.objects.get(reference=account).pk
    payment.company_id = company and office.company(company).pk
    [saved] = record_payments([payment], COMMAND).required()
    return Payment.objects.get(pk=saved.id)


def match(on="2026-12-31", **how):
    return office.do("match_payments", on, how=how)


def item(number):
    return OpenItem.objects.filter(number=number).earliest("id")


def reason(payment):
    return office.fresh(payment).reason


def exported(kind, *columns, since=None, through=None):
    rows = csv.DictReader("".join(export_csv(kind, since=day(since), through=day(through))).splitlines(True))
    return [" ".join(row[column] for column in columns) for row in rows]


def still_open(through=None):
    """By number, as plain numbers."""
    rows = (row.rpartition(" ") for row in exported("open_items", "number", "open", through=through))
    totals = {}
    for number, _, amount in rows:
        totals[number] = totals.get(number, 0) + float(amount)
    return totals


def ledger(through=None):
    """The journal's balances that are not zero."""
    totals = {}
    for row in exported("journal", "debit", "credit", "ledger_account", through=through):
        debit, credit, name = row.split(maxsplit=2)
        totals[name] = totals.get(name, 0) + Decimal(debit) - Decimal(credit)
    return {name: float(total) for name, total in totals.items() if total}
