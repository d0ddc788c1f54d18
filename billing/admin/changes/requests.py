from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from django.contrib import admin, messages
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern

from background.admin.access import require
from background.admin.actions import process_action, process_button
from background.keys import batched
from billing.admin.changes.forms import (
    AddedLineInline,
    ChangedLineInline,
    ChangeRequestForm,
    WhichContract,
    check_takes_a_request,
)
from billing.admin.changes.page import comparison
from billing.admin.common import filters
from billing.admin.common.base import MOST_AT_ONCE, ReadFirstAdmin, actor_of, all_or_nothing, page_url, today
from billing.admin.common.columns import link_column, status_column
from billing.admin.common.lists import BigListAdmin
from billing.admin.common.search import account_ids, contract_ids
from billing.admin.common.sections import runs_by_id, section
from billing.admin.files.exports import export_action
from billing.calc.errors import RuleError
from billing.changes import workflow as requests
from billing.contracts.loading import load_contracts, lock_contracts
from billing.history.trail import record
from billing.models import BillingSettings, ChangeRequest, Contract
from billing.templatetags.billing_pages import moment

Status = ChangeRequest.Status
MOST_STEPS_AT_ONCE = 100_000
MOST_FAULTS_SHOWN = 5


class Step(NamedTuple):
    label: str
    permission: str
    step: requests.Step

    def on_one(self, request: HttpRequest, change: ChangeRequest) -> str:
        if fault := self._take(request, [change.pk]).get(change):
            raise RuleError(fault)
        return f"{change} {self.step.done}."

    def _take(self, request: HttpRequest, ids: list[int]) -> dict[ChangeRequest, str]:
        return requests.take_step(self.step, ids, day=today(), actor=actor_of(request))

    def on_many(self, _: Any, request: HttpRequest, chosen: QuerySet[ChangeRequest]) -> None:
        changes = list(chosen.values_list("pk", flat=True)[: MOST_STEPS_AT_ONCE + 1])
        if len(changes) > MOST_STEPS_AT_ONCE:
            messages.error(request, f"Nothing was changed. Choose at most {MOST_STEPS_AT_ONCE:,} requests at once.")
            return
        faults = [
            f"{change}: {fault}"
            for ids in batched(changes, MOST_AT_ONCE)
            for change, fault in self._take(request, ids).items()
        ]
        if done := len(changes) - len(faults):
            messages.success(request, f"{done:,} of {len(changes):,} {self.step.done}.")
        for fault in faults[:MOST_FAULTS_SHOWN]:
            messages.error(request, fault)
        if len(faults) > MOST_FAULTS_SHOWN:
            messages.error(request, f"{len(faults) - MOST_FAULTS_SHOWN:,} more were left as they are.")


EDIT, APPROVE = "billing.change_changerequest", "billing.approve_changerequest"
STEPS = {
    "ready": Step("Mark ready", EDIT, requests.READY),
    "approve": Step("Approve", APPROVE, requests.APPROVE),
    "return": Step("Return to draft", EDIT, requests.RETURN),
    "reject": Step("Reject", EDIT, requests.REJECT),
}


def _may_take(request: HttpRequest, name: str) -> bool:
    """Whoever may approve may also say no."""
    return request.user.has_perm(STEPS[name].permission) or (name != "ready" and request.user.has_perm(APPROVE))


def _their_contracts(changes: QuerySet[ChangeRequest]) -> QuerySet[Contract]:
    return Contract.objects.filter(id__in=changes.filter(status__in=ChangeRequest.OPEN).values("contract"))


@admin.register(ChangeRequest)
class ChangeRequestAdmin(ReadFirstAdmin, BigListAdmin):
    list_display = (
        *("__str__", link_column("contract", ordering="contract__reference"), "account", status_column),
        *("reason", "prepared_by", "approved_by", "created"),
    )
    list_prefetch = ("contract__account",)
    list_filter = ("status", filters.Unapproved, filters.OfContract, filters.CreatedRun)
    search_fields = ["contract__reference"]
    search_help_text = "Contract, or account name or reference"
    actions = [process_action("apply_change_requests", to_records=_their_contracts), export_action("changes")]

    apply = process_button(
        "apply_change_requests", when=lambda change: change.status == Status.READY, to_records=_their_contracts
    )
    actions_detail = main_buttons = ("apply",)

    form = ChangeRequestForm
    fields = ("reason", "end_date")
    inlines = [ChangedLineInline, AddedLineInline]
    change_form_template = "admin/billing/changerequest/form.html"

    @admin.display(ordering="contract__account__name")
    def account(self, change: ChangeRequest) -> str:
        return change.contract.account.name

    @admin.display(ordering="created_at")
    def created(self, change: ChangeRequest) -> str:
        return moment(change.created_at)

    def get_urls(self) -> list[URLPattern]:
        return [*(self.step_url(name, "", self._step(name)) for name in STEPS), *super().get_urls()]

    def _step(self, name: str) -> Callable[[HttpRequest, ChangeRequest], str]:
        def take(request: HttpRequest, change: ChangeRequest) -> str:
            require(_may_take(request, name))
            return STEPS[name].on_one(request, change)

        return take

    def get_actions(self, request: HttpRequest) -> dict[str, Any]:
        steps = {name: (step.on_many, name, step.label) for name, step in STEPS.items() if _may_take(request, name)}
        return steps | super().get_actions(request)

    def search(self, request: HttpRequest, records: QuerySet[ChangeRequest], term: str) -> QuerySet[ChangeRequest]:
        found = Q(id__in=contract_ids(request, term)) | Q(account__in=account_ids(request, term))
        return records.filter(contract__in=Contract.objects.filter(found))

    def page_context(self, request: HttpRequest, record: ChangeRequest) -> dict[str, Any]:
        needs_approval = BillingSettings.current().changes_need_approval and not record.approved_by
        may_approve = not record.approved_by and record.prepared_by != request.user.get_username()
        offered = {
            Status.DRAFT.value: ["ready", "reject"],
            Status.READY.value: ["approve", "return", "reject"] if may_approve else ["return", "reject"],
        }.get(record.status, [])
        shown = comparison(record)
        rows = record.lines.select_related("line", "product", "pricing").order_by("id")
        events = list(record.contract.events.filter(what__regex=rf"^{record}\M").order_by("-id"))
        runs = runs_by_id(request, (event.run_id for event in events))
        for event in events:
            event.run = runs.get(event.run_id)  # type: ignore[attr-defined]
        return {
            "change": record,
            "contract": record.contract,
            "waits_for_approval": needs_approval and record.status == Status.READY,
            "steps": [(name, STEPS[name].label) for name in offered if _may_take(request, name)],
            "comparison": shown,
            "compared": shown and section(request, "compared", shown.lines, 25),
            "proposed": section(request, "proposed", rows, 25),
            "changes_tax": record.lines.exclude(line=None).exclude(tax_codes=[]).exists(),
            "events": events,
        }

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """A request that is not wanted is rejected, and stays on record."""
        return False

    def why_fixed(self, record: ChangeRequest) -> str:
        if record.status == Status.DRAFT:
            return ""
        advice = " Return it to draft to edit it." if record.status == Status.READY else ""
        return f"{record} is {record.status}.{advice}"

    def lock(self, records: Sequence[ChangeRequest]) -> None:
        lock_contracts(change.contract_id for change in records)

    def add_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        """The contract comes first, in the URL, because the rest of the form lists its lines."""
        require(self.has_add_permission(request))
        which = WhichContract(request.GET if "contract" in request.GET else None)
        if not which.is_valid():
            return self.page(request, "admin/billing/changerequest/which.html", title="Request a change", form=which)
        contract, response = which.cleaned_data["contract"], None
        with all_or_nothing(request):
            if request.method == "POST":
                lock_contracts([contract.pk])
            check_takes_a_request(contract)
            response = super().add_view(request, *args, **kwargs)
        return response or redirect(page_url(contract))

    def get_formset_kwargs(self, request: HttpRequest, obj: Any, inline: Any, prefix: str) -> dict[str, Any]:
        if obj.contract_id is None:
            obj.contract = Contract.objects.get(pk=request.GET["contract"])
        return super().get_formset_kwargs(request, obj, inline, prefix)

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        contract = context["adminform"].form.instance.contract
        lines = load_contracts([contract.pk])[contract.pk].lines
        prices = [(line, line.version_on(today()).price) for line in lines[:20]]
        context |= {"contract": contract, "prices": prices, "lines_left_out": len(lines) - len(prices)}
        return super().render_change_form(request, context, *args, **kwargs)

    def save_model(self, request: HttpRequest, obj: ChangeRequest, form: Any, change: bool) -> None:
        obj.prepared_by = request.user.get_username()
        super().save_model(request, obj, form, change)

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        what = self.construct_change_message(request, form, formsets, add=not change)
        record(actor_of(request), [(form.instance.contract_id, f"{form.instance} {what[0].lower()}{what[1:]}")])
