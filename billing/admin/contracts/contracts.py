from collections.abc import Sequence
from typing import Any

from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.urls import URLPattern, path

from background.admin.actions import process_action, process_button
from billing.admin.common import filters
from billing.admin.common.base import ReadFirstAdmin, actor_of, today
from billing.admin.common.columns import day_column, link_column, money_column, status_column
from billing.admin.common.lists import BigListAdmin
from billing.admin.common.search import account_ids, search_by
from billing.admin.common.widgets import Choices
from billing.admin.contracts.forms import ContractForm, ContractLineInline
from billing.admin.contracts.page import contract_context
from billing.admin.files.exports import export_action
from billing.calc.errors import RuleError
from billing.contracts.figures import refresh_drafts
from billing.contracts.holds import set_hold
from billing.contracts.loading import lock_contracts
from billing.history.trail import record
from billing.models import ChangeRequest, Company, Contract, Usage

Status = Contract.Status


def _is_draft(contract: Contract) -> bool:
    return contract.status == Status.DRAFT


def _is_active(contract: Contract) -> bool:
    return contract.status == Status.ACTIVE


def _has_begun(contract: Contract) -> bool:
    return not _is_draft(contract)


def _has_ended(contract: Contract) -> bool:
    return _is_active(contract) and contract.end_date is not None and contract.end_date < today()


def _can_renew(contract: Contract) -> bool:
    ends = _has_begun(contract) and contract.end_date is not None
    return ends and not contract.do_not_renew and not contract.renewals.exists()


def _has_ready_request(contract: Contract) -> bool:
    return contract.change_requests.filter(status=ChangeRequest.Status.READY).exists()


@admin.register(Contract)
class ContractAdmin(ReadFirstAdmin, BigListAdmin):
    list_display = (
        "reference",
        link_column("account", ordering="account__name"),
        status_column,
        day_column("start_date", "start"),
        day_column("end_date", "end"),
        day_column("next_billing_date", "next bill"),
        money_column("mrr", "MRR"),
        money_column("total_billed", "billed"),
    )
    list_prefetch = ("account",)
    list_filter = (
        *("status", filters.Due, filters.Ending, "do_not_renew", filters.OfCompany, filters.InCurrency),
        *(filters.OfAccount, filters.ChangedRun),
    )
    search_fields = ["reference"]
    search_help_text = "Contract, or account name or reference"
    actions = [
        *map(process_action, ("activate_contracts", "billing", "amend_prices", "apply_change_requests")),
        *map(process_action, ("assign_proration", "renew_contracts", "send_renewal_reminders", "expire_contract")),
        *map(process_action, ("generate_schedules", "update_total_billed")),
        *map(export_action, ("contracts", "contract_lines", "schedules")),
    ]

    activate = process_button("activate_contracts", when=_is_draft)
    bill = process_button("billing", when=lambda contract: contract.next_billing_date is not None)
    apply_change = process_button("apply_change_requests", when=_has_ready_request)
    renew = process_button("renew_contracts", when=_can_renew)
    remind = process_button("send_renewal_reminders", when=lambda c: _is_active(c) and c.end_date is not None)
    expire = process_button("expire_contract", when=_has_ended)
    amend = process_button("amend_prices", when=_is_active)
    prorate = process_button("assign_proration")
    generate = process_button("generate_schedules", when=_is_active)
    update_total = process_button("update_total_billed", when=_has_begun)
    main_buttons = ("activate", "bill", "apply_change", "expire")
    actions_detail = (*main_buttons, "renew", "remind", "amend", "prorate", "generate", "update_total")

    form = ContractForm
    fields = ("reference", "account", "company", "currency", "do_not_renew")
    autocomplete_fields = ("account",)
    inlines = [ContractLineInline]
    change_form_template = "admin/billing/contract/form.html"

    def get_urls(self) -> list[URLPattern]:
        choices = self.admin_site.admin_view(Choices.as_view(admin_site=self.admin_site))
        return [
            path("choices/", choices, name="billing_choices"),
            self.step_url("hold", "billing.change_contract", self.hold),
            self.step_url("renewal", "billing.change_contract", self.set_renewal),
            *super().get_urls(),
        ]

    def search(self, request: HttpRequest, records: QuerySet[Contract], term: str) -> QuerySet[Contract]:
        return search_by(request, records, "reference", term, also=lambda: Q(account__in=account_ids(request, term)))

    def page_context(self, request: HttpRequest, record: Contract) -> dict[str, Any]:
        return contract_context(request, record)

    def why_fixed(self, record: Contract) -> str:
        return (
            "" if _is_draft(record) else f"The contract is {record.status}: it changes only through a change request."
        )

    def users_of(self, records: Sequence[Contract]) -> list[str]:
        has_usage = Usage.objects.filter(line__contract__in=records).exists()
        return super().users_of(records) + (["usage records"] if has_usage else [])

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        """The next contract is most often like the last."""
        like_last = Contract.objects.order_by("-id").values("company", "currency").first()
        company = Company.objects.order_by("id").values_list("id", flat=True).first()
        return {"company": company, **(like_last or {}), **super().get_changeform_initial_data(request)}

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        refresh_drafts([form.instance.pk])
        if not change or form.has_changed() or any(formset.has_changed() for formset in formsets):
            what = self.construct_change_message(request, form, formsets, add=not change)
            record(actor_of(request), [(form.instance.pk, what)])

    def log_deletions(self, request: HttpRequest, queryset: Any) -> Any:
        """A draft's own history goes with it, but that of the contract it renews tells what became of it."""
        record(actor_of(request), [(c.renews_id, f"Draft renewal {c} deleted") for c in queryset if c.renews_id])
        return super().log_deletions(request, queryset)

    def hold(self, request: HttpRequest, contract: Contract) -> str:
        held = "hold" in request.POST
        number = request.POST.get("hold" if held else "release", "")
        if not number.isdecimal():
            raise RuleError("Choose a line to hold or release.")
        set_hold(contract.pk, int(number), held=held, actor=actor_of(request))
        return (
            f"Line {number} is on hold." if held else f"Line {number} is released, and catches up at the next bill run."
        )

    def set_renewal(self, request: HttpRequest, contract: Contract) -> str:
        do_not_renew = "do_not_renew" in request.POST
        lock_contracts([contract.pk])
        if do_not_renew and (renewal := contract.renewals.first()):
            raise RuleError(f"It has been renewed as {renewal}. Delete that draft first, or end it if it is active.")
        if not Contract.objects.filter(pk=contract.pk, do_not_renew=not do_not_renew).update(do_not_renew=do_not_renew):
            raise RuleError(f"It is {'already' if do_not_renew else 'not'} marked do-not-renew.")
        what = "Marked do-not-renew" if do_not_renew else "Allowed to renew"
        record(actor_of(request), [(contract.pk, what)])
        return f"{what}."
