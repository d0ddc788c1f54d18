from collections import defaultdict
from datetime import date
from typing import Any

from django import forms
from django.db.models import Case, CharField, QuerySet, Value, When
from django.db.models.functions import Concat

from background.context import Context
from background.errors import Refused
from background.process import register
from billing.calc.errors import RuleError
from billing.calc.terms import due_date
from billing.ledger.books import load_books
from billing.ledger.drafts import Draft, add_up, save_drafts
from billing.ledger.due import Due, find_due
from billing.ledger.figures import advance_mrr
from billing.ledger.rates import TaxTable
from billing.ledger.schedules import extend_schedules
from billing.ledger.sql import update_rows
from billing.models import Contract
from billing.models.fields import IN_CALENDAR
from billing.processes.base import ContractProcess, actor_of, eligible, report_drafts


@register
class Billing(ContractProcess):
    name = "billing"
    label = "Billing"
    description = "Drafts invoices, with tax, for everything that is due."
    keep_together = Case(
        When(
            account__consolidate=True,
            then=Concat("account_id", Value(" "), "company_id", "currency", output_field=CharField()),
        )
    )

    class Parameters(forms.Form):
        through = forms.DateField(
            required=False, validators=IN_CALENDAR, help_text="Bill what is due by this day. Empty: the run's date."
        )
        due_date = forms.DateField(
            required=False, validators=IN_CALENDAR, help_text="Empty: by each account's payment terms."
        )

    def check(self, params: dict[str, Any], date: date) -> None:
        if (params["due_date"] or date) < date:
            raise Refused(f"The due date is before the invoices' date, {date}.")

    def start(self, ctx: Context) -> QuerySet[Contract]:
        return Contract.objects.filter(next_billing_date__lte=ctx.params["through"] or ctx.date)

    def handle(self, ctx: Context, keys: list[int]) -> None:
        through, table = ctx.params["through"] or ctx.date, TaxTable()
        refusal = "It is a draft. Activate it first."
        books = eligible(ctx, keys, load_books(keys, lock=True), "active", "expired", otherwise=refusal)
        found, histories = find_due([(book, book.next_billing_date or date.max, through) for book in books])
        drafts, settled = [], []
        for group in _by_document(found):
            try:
                draft = _draft(ctx, group, table)
            except _Unbillable as failure:
                _reject(ctx, group, failure)
                continue
            settled += group
            if draft:
                drafts.append(draft)
        add_up(drafts, histories)
        save_drafts(drafts, table, actor_of(ctx))
        _move_on(ctx, settled, through)
        report_drafts(ctx, drafts)


class _Unbillable(Exception):
    def __init__(self, culprit: Due, reason: str) -> None:
        self.culprit, self.reason = culprit, reason


def _by_document(found: list[Due]) -> list[list[Due]]:
    groups: dict[object, list[Due]] = defaultdict(list)
    for due in found:
        book = due.book
        groups[(book.account_id, book.company_id, book.currency) if book.consolidate else book.id].append(due)
    return list(groups.values())


def _draft(ctx: Context, group: list[Due], table: TaxTable) -> Draft | None:
    day, entries, billed = ctx.date, [], []
    for due in group:
        if due.error:
            raise _Unbillable(due, due.error)
        if not due.entries:
            continue
        codes = {line.id: line.tax_codes for line in due.book.lines}
        try:
            for entry in due.entries:
                if not entry.reverses_id:
                    entry.taxes = table.taxes(codes[entry.line_id], day)
            pay_by = ctx.params["due_date"] or due_date(due.book.payment_terms, day)
        except RuleError as error:
            raise _Unbillable(due, str(error)) from None
        entries += due.entries
        billed.append(due.book)
    if not billed:
        return None
    book = billed[0]
    contract_id = book.id if len(billed) == 1 else None
    return Draft(book.company_id, book.account_id, contract_id, book.currency, day, pay_by, "billing", entries)


def _reject(ctx: Context, group: list[Due], failure: _Unbillable) -> None:
    shared = f"It shares an invoice with {failure.culprit.book.reference}, which cannot be billed: {failure.reason}"
    for due in group:
        ctx.reject(due.book.id, failure.reason if due is failure.culprit else shared)


def _move_on(ctx: Context, settled: list[Due], through: date) -> None:
    moved = [
        (due.book.id, due.next_billing_date) for due in settled if (due.book.next_billing_date or date.max) <= through
    ]
    update_rows(Contract, "next_billing_date", moved)
    extend_schedules([(due.book, due.latest_period) for due in settled])
    advance_mrr((due.book for due in settled), ctx.date)
    for due in settled:
        if due.waits_for_draft:
            ctx.warn(due.book.id, "A correction waits until a draft for the same period is completed or discarded.")
        if not due.entries:
            ctx.skip(due.book.id, f"Nothing is due by {through}.")
