from datetime import date

from django import forms
from django.db.models import QuerySet

from background.context import Context
from background.process import register
from billing.calc.entries import kept_policy
from billing.calc.lines import Line
from billing.contracts.billed import histories_around, load_entries
from billing.contracts.figures import revalue
from billing.db.capacity import unlimited
from billing.db.sql import as_array, fetch_set, update_rows
from billing.history.trail import record
from billing.invoicing.discarding import discard
from billing.invoicing.documents import DRAFTS_OF_CONTRACTS, lock_with_drafts
from billing.models import Contract, ContractLine
from billing.models.fields import POLICIES
from billing.processes.base import ContractProcess, eligible


@register
class AssignProration(ContractProcess):
    name = "assign_proration"
    label = "Assign Proration"
    description = "Sets the proration policy of contracts' lines. Periods on complete documents keep theirs."
    needs_selection = True
    scope_size = 500

    class Parameters(forms.Form):
        policy = forms.ChoiceField(choices=POLICIES)

    def start(self, ctx: Context) -> QuerySet[Contract]:
        return Contract.objects.all()

    def handle(self, ctx: Context, keys: list[int]) -> None:
        policy, contracts, touched = ctx.params["policy"], lock_with_drafts(keys), []
        for contract in eligible(ctx, keys, contracts, *Contract.Status.values, otherwise=""):
            lines = [line for line in contract.lines if line.proration != policy]
            touched += [(contract, line) for line in lines]
            if not lines:
                ctx.skip(contract.id, "All its lines already have this policy.")
        for _, line in touched:
            line.proration = policy
        update_rows(ContractLine, "proration", [(line.id, policy) for _, line in touched])
        outdated = _drafts_to_redo({contract.id for contract, _ in touched}, {line.id for _, line in touched})
        ctx.add("drafts discarded", len(discard(outdated, contracts, ctx.actor)))
        revalue([(contract, line, _first_partial_period(line)) for contract, line in touched], ctx.date)
        event = f"Proration set to “{dict(POLICIES)[policy]}”"
        record(ctx.actor, [(key, event) for key in sorted({contract.id for contract, _ in touched})])


def _first_partial_period(line: Line) -> date:
    """Only a partial period's worth depends on the policy."""
    ends = (line.timeline.nearest(day) for day in (line.start, line.end or line.start))
    return next((period.start for period in ends if period and period.days < period.full_days), date.max)


def _drafts_to_redo(contract_ids: set[int], line_ids: set[int]) -> set[int]:
    """Those that hold a period of these lines which no complete document has billed."""
    with unlimited():
        drafts = load_entries(fetch_set(DRAFTS_OF_CONTRACTS, as_array(contract_ids)))
    drafted = [(key, entry) for key, entries in drafts.items() for entry in entries if entry.line_id in line_ids]
    histories = histories_around(entry for _, entry in drafted)
    return {
        key
        for key, entry in drafted
        if not kept_policy(
            [other for other in histories.get(entry.line_id, {}).get(entry.period, ()) if other.complete]
        )
    }
