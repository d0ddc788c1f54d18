from django import forms
from django.db.models import QuerySet

from background.context import Context, Summary
from background.process import register
from background.selection import Selection
from billing.calc.errors import RuleError
from billing.catalogue.tax_table import TaxTable
from billing.contracts.figures import FIGURE_COLUMNS, figures_of
from billing.contracts.loading import LoadedContract, check_lines, load_contracts
from billing.contracts.reopening import first_billing_date
from billing.db.sql import update_rows
from billing.history.trail import record
from billing.models import Contract, ContractEvent
from billing.processes.base import ContractProcess, eligible, months_field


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
        contracts, tax_codes, rows = load_contracts(keys, lock=True), TaxTable().codes, []
        for contract in eligible(ctx, keys, contracts, "draft", otherwise="It is already {status}."):
            try:
                check_draft(contract, tax_codes)
            except RuleError as error:
                ctx.reject(contract.id, str(error))
                continue
            figures = figures_of(contract.lines, ctx.date)
            rows.append((contract.id, "active", first_billing_date(contract.lines), *figures))
            ctx.add("MRR", figures.mrr, contract.currency)
        update_rows(Contract, f"status next_billing_date {FIGURE_COLUMNS}", rows)
        record(ctx.actor, [(row[0], "Activated") for row in rows])

    def finish(self, ctx: Context, summary: Summary) -> None:
        if summary.succeeded or ctx.retried_run_ids:
            events = ContractEvent.objects.filter(run_id__in=ctx.run_ids)
            activated = Contract.objects.filter(id__in=events.values("contract"))
            ctx.follow_on("generate_schedules", Selection.matching(activated, label="just activated"), ctx.params)


def check_draft(contract: LoadedContract, tax_codes: set[str]) -> None:
    if not contract.lines:
        raise RuleError("The contract has no lines. Add at least one.")
    for line in contract.lines:
        if line.cancelled:
            raise RuleError(f"Line {line.number}: The end date is before the start date.")
    check_lines(contract.lines, contract.currency, tax_codes)
