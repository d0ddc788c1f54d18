from django import forms
from django.db.models import QuerySet

from background.context import Context, Summary
from background.process import register
from background.selection import Selection
from billing.calc.errors import RuleError
from billing.ledger.books import Book, check_lines, load_books
from billing.ledger.due import first_billing_date
from billing.ledger.events import record
from billing.ledger.figures import FIGURE_COLUMNS, figures_of
from billing.ledger.rates import TaxTable
from billing.ledger.sql import update_rows
from billing.models import Contract, ContractEvent
from billing.processes.base import ContractProcess, actor_of, eligible, months_field


@register
class ActivateContracts(ContractProcess):
    name = "activate_contracts"
    label = "Activate Contracts"
    description = "Checks draft contracts and makes them active. Generate Schedules follows."

    class Parameters(forms.Form):
        months = months_field()

    def start(self, ctx: Context) -> QuerySet[Contract]:
        return Contract.objects.filter(status=Contract.Status.DRAFT)

    def handle(self, ctx: Context, keys: list[int]) -> None:
        books, tax_codes, rows = load_books(keys, lock=True), TaxTable().codes, []
        for book in eligible(ctx, keys, books, "draft", otherwise="It is already {status}."):
            try:
                check_draft(book, tax_codes)
            except RuleError as error:
                ctx.reject(book.id, str(error))
                continue
            figures = figures_of(book.lines, ctx.date)
            rows.append((book.id, "active", first_billing_date(book.lines), *figures))
            ctx.add("MRR", figures.mrr, book.currency)
        update_rows(Contract, f"status next_billing_date {FIGURE_COLUMNS}", rows)
        record(actor_of(ctx), [(row[0], "Activated") for row in rows])

    def finish(self, ctx: Context, summary: Summary) -> None:
        if summary.succeeded or ctx.retried_run_ids:
            events = ContractEvent.objects.filter(run_id__in=ctx.run_ids)
            activated = Contract.objects.filter(id__in=events.values("contract"))
            ctx.follow_on("generate_schedules", Selection.matching(activated, label="just activated"), ctx.params)


def check_draft(book: Book, tax_codes: set[str]) -> None:
    if not book.lines:
        raise RuleError("The contract has no lines. Add at least one.")
    for line in book.lines:
        if line.cancelled:
            raise RuleError(f"Line {line.number}: The end date is before the start date.")
    check_lines(book.lines, book.currency, tax_codes)
