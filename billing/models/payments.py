from typing import Any

import pgtrigger
from django.db import models
from django.db.models import Q
from django.db.models.functions import Now

from billing.models.fields import IN_CALENDAR, MONEY, REFERENCE, UNCHECKED, one_of, validate_currency
from billing.models.parties import Account, Company

LONGEST_TEXT = 10_000


class StatementFormat(models.TextChoices):
    CAMT_052 = "camt.052", "camt.052"
    CAMT_053 = "camt.053", "camt.053"
    CAMT_054 = "camt.054", "camt.054"
    MT940 = "MT940", "MT940"


class BankStatement(models.Model):
    """A statement that has been imported: what is needed to tell an overlap, or a gap, in the next."""

    Format = StatementFormat

    company = models.ForeignKey(Company, models.PROTECT, related_name="bank_statements")
    bank_account = models.CharField(max_length=100)
    format = models.CharField(max_length=10, choices=Format)
    name = models.CharField(max_length=100, blank=True, help_text="The bank's id for it.")
    page = models.PositiveIntegerField(default=1)
    currency = models.CharField(max_length=3, blank=True)
    first_day = models.DateField(null=True)
    last_day = models.DateField(null=True)
    opening = models.DecimalField(**MONEY, null=True)
    closing = models.DecimalField(**MONEY, null=True)
    imported_at = models.DateTimeField(db_default=Now())

    class Meta:
        default_permissions = ("view",)
        indexes = [models.Index(fields=["bank_account", "last_day"], name="statement_by_account")]

    def __str__(self) -> str:
        return f"{self.format} {self.name}".strip()


class PaymentStatus(models.TextChoices):
    UNMATCHED = "unmatched", "Waiting"
    MATCHED = "matched"
    IGNORED = "ignored", "Not a customer's"


class Reason(models.TextChoices):
    """Why a payment has its status."""

    NEW = "", "Match Payments has not looked at it yet."
    BY_DOCUMENT = "document", "Matched by the documents that it names."
    BY_PAYER = "payer", "Matched by its payer."
    BY_DEBIT = "debit", "Matched as a direct debit."
    AS_RETURN = "return", "Matched as a return."
    AS_REFUND = "refund", "Matched as a refund."
    BY_HAND = "hand", "Decided by hand."
    BY_RULE = "rule", "A payer rule says that it is not a customer's."
    NO_CLUE = "no_clue", "It names no invoice, and its payer is not known."
    UNKNOWN_INVOICE = "unknown_invoice", "There is no such invoice in its company and currency."
    NOTHING_OPEN = "nothing_open", "All that it names is already paid, credited, written off or settled elsewhere."
    AMBIGUOUS = "ambiguous", "What it names could be more than one invoice."
    SLIP = "slip", "It names another customer's invoice, whose number is a slip away from one of the payer's."
    SEVERAL_ACCOUNTS = "several_accounts", "It names invoices of several accounts, and does not pay them exactly."
    OTHER_COMPANY = "other_company", "It names an invoice of another company."
    WHICH_COMPANY = "which_company", "Its payer is known, but not which company it is for."
    OTHER_CURRENCY = "other_currency", "Its payer has never been billed in this currency."
    LUMP_DIFFERS = "lump_differs", "It names a collection, but its amount is not that of the debits."
    MONEY_OUT = "money_out", "It is money out, and names neither an invoice nor an account."
    NOT_A_RETURN = "not_a_return", "It is money out and names a document, but the bank has not marked it as a return."
    WHOSE_REFUND = "whose_refund", "It is money out and names a credit, but the account that it went to is not known."
    NOT_PAID = "not_paid", "It takes back more than was paid for what it names."
    NO_CREDIT = "no_credit", "It refunds more than the account's credit."
    UNDONE = "undone", "Its match was undone by hand, so it is left to a person."


class Payment(models.Model):
    """Money in or, if negative, out, as the bank or a file told it. Matching makes open items of it."""

    Status, Reason = PaymentStatus, Reason

    reference = models.CharField("payment id", **REFERENCE)
    date = models.DateField(validators=IN_CALENDAR)
    amount = models.DecimalField(**MONEY)
    currency = models.CharField(max_length=3, validators=[validate_currency])
    company = models.ForeignKey(Company, models.PROTECT, null=True, blank=True, related_name="payments", **UNCHECKED)
    named_account = models.ForeignKey(
        Account, models.PROTECT, null=True, blank=True, related_name="+", verbose_name="account", **UNCHECKED
    )
    invoice = models.CharField(max_length=1000, blank=True, help_text="The number of the invoice, or of several.")
    text = models.CharField(max_length=LONGEST_TEXT, blank=True)
    payer = models.CharField(max_length=200, blank=True)
    payer_iban = models.CharField("payer's IBAN", max_length=42, blank=True)

    statement = models.ForeignKey(BankStatement, models.PROTECT, null=True, related_name="payments", **UNCHECKED)
    bank_references = models.TextField(blank=True, help_text="The end-to-end id and the batch's, a line each.")
    is_return = models.BooleanField(default=False, help_text="The bank marked it as a return or a reversal.")
    # Of the statement's entry, and only on the first payment where an entry is split.
    entry_digest = models.BigIntegerField(null=True)
    entry_amount = models.DecimalField(**MONEY, null=True)

    recorded_at = models.DateTimeField(db_default=Now())
    status = models.CharField(max_length=10, choices=Status, db_default="unmatched")
    reason = models.CharField(max_length=20, choices=Reason, blank=True, db_default="")
    # Empty unless it is matched, and to one account.
    account = models.ForeignKey(Account, models.DO_NOTHING, null=True, related_name="+", **UNCHECKED)

    class Meta:
        default_permissions = ("add", "change", "view")
        constraints = [
            models.UniqueConstraint(fields=["reference"], name="payment_counted_once"),
            models.CheckConstraint(condition=~Q(amount=0) & ~Q(reference=""), name="payment_is_something"),
            one_of("status", PaymentStatus.choices, name="payment_status_known"),
        ]
        indexes = [
            models.Index(fields=["date"], name="payment_date"),
            models.Index(fields=["status", "id"], condition=~Q(status="matched"), name="payment_not_matched"),
            models.Index(fields=["named_account"], condition=Q(named_account__isnull=False), name="payment_named"),
        ]
        triggers = [
            pgtrigger.Protect(name="never_deleted", operation=pgtrigger.Delete),
            pgtrigger.Protect(
                name="facts_stay", operation=pgtrigger.UpdateOf("reference", "date", "amount", "currency", "text")
            ),
        ]

    def __str__(self) -> str:
        return self.reference

    def validate_constraints(self, exclude: Any = None) -> None:
        """A form leaves these to the operation, which counts a known id once rather than refusing it."""


class PayerRule(models.Model):
    """What a clerk has said for the future: an IBAN is an account's, or payments like this are not a customer's."""

    account = models.ForeignKey(Account, models.PROTECT, null=True, related_name="payer_rules")
    iban = models.CharField("IBAN", max_length=42, blank=True)
    payer = models.CharField(max_length=200, blank=True, help_text="The payer's whole name.")
    text = models.CharField(max_length=200, blank=True, help_text="Words that the payment's text holds.")

    class Meta:
        default_permissions = ("add", "delete", "view")
        constraints = [
            models.UniqueConstraint(
                fields=["iban", "payer", "text", "account"], nulls_distinct=False, name="payer_rule_once"
            ),
            models.CheckConstraint(
                condition=(Q(account=None) & ~Q(iban="", payer="", text="")) | (Q(payer="", text="") & ~Q(iban="")),
                name="payer_rule_has_a_test",
            ),
        ]

    def __str__(self) -> str:
        return " ".join(filter(None, (self.iban, self.payer, self.text)))
