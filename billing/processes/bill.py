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
from billing.catalogue.tax_table import TaxTable
from billing.contracts.figures import advance_mrr
from billing.contracts.loading import load_contracts
from billing.contracts.schedules import extend_schedules
from billing.db.sql import update_rows
from billing.invoicing.drafts import DraftDocument, add_up, save_drafts
from billing.invoicing.due import Due, find_due
from billing.models import Contract
from billing.models.fields import IN_CALENDAR
from billing.processes.base import ContractProcess, eligible, report_drafts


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
        contracts = eligible(ctx, keys, load_contracts(keys, lock=True), "active", "expired", otherwise=refusal)
        found, histories = find_due(
            [(contract, contract.next_billing_date or date.max, through) for contract in contracts]
        )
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
        save_drafts(drafts, table, ctx.actor)
        _move_on(ctx, settled, through)
        report_drafts(ctx, drafts)


class _Unbillable(Exception):
    def __init__(self, culprit: Due, reason: str) -> None:
        self.culprit, self.reason = culprit, reason


def _by_document(found: list[Due]) -> list[list[Due]]:
    groups: dict[object, list[Due]] = defaultdict(list)
    for due in found:
        contract = due.contract
        groups[
            (contract.account_id, contract.company_id, contract.currency) if contract.consolidate else contract.id
        ].append(due)
    return list(groups.values())


def _draft(ctx: Context, group: list[Due], table: TaxTable) -> DraftDocument | None:
    day, entries, billed = ctx.date, [], []
    for due in group:
        if due.error:
            raise _Unbillable(due, due.error)
        if not due.entries:
            continue
        codes = {line.id: line.tax_codes for line in due.contract.lines}
        try:
            for entry in due.entries:
                if not entry.reverses_id:
                    entry.taxes = table.taxes(codes[entry.line_id], day)
            pay_by = ctx.params["due_date"] or due_date(due.contract.payment_terms, day)
        except RuleError as error:
            raise _Unbillable(due, str(error)) from None
        entries += due.entries
        billed.append(due.contract)
    if not billed:
        return None
    contract = billed[0]
    contract_id = contract.id if len(billed) == 1 else None
    return DraftDocument(
        contract.company_id, contract.account_id, contract_id, contract.currency, day, pay_by, "billing", entries
    )


def _reject(ctx: Context, group: list[Due], failure: _Unbillable) -> None:
    shared = f"It shares an invoice with {failure.culprit.contract.reference}, which cannot be billed: {failure.reason}"
    for due in group:
        ctx.reject(due.contract.id, failure.reason if due is failure.culprit else shared)


def _move_on(ctx: Context, settled: list[Due], through: date) -> None:
    moved = [
        (due.contract.id, due.next_billing_date)
        for due in settled
        if (due.contract.next_billing_date or date.max) <= through
    ]
    update_rows(Contract, "next_billing_date", moved)
    extend_schedules([(due.contract, due.latest_period) for due in settled])
    advance_mrr((due.contract for due in settled), ctx.date)
    for due in settled:
        if due.waits_for_draft:
            ctx.warn(due.contract.id, "A correction waits until a draft for the same period is completed or discarded.")
        if not due.entries:
            ctx.skip(due.contract.id, f"Nothing is due by {through}.")
