"""List filters. `index_order` is the order in which a filter's index yields its rows; see lists.py."""

from datetime import timedelta
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.db.models import Exists, OuterRef, QuerySet
from django.http import HttpRequest
from unfold.contrib.filters.admin import RangeDateFilter, TextFilter

from billing.admin.common.base import today
from billing.admin.common.lists import MOST_SORTED
from billing.admin.common.widgets import CodeField
from billing.attention import KINDS
from billing.attention.base import Horizon, Kind
from billing.changes.renewing import unrenewed
from billing.imports.faults import quoted
from billing.imports.reading import dates
from billing.invoicing.finding import documents_of
from billing.models import Account, ChangeRequest, Company, Contract, ContractLine, Document, Event


class Filter(admin.SimpleListFilter):
    """Its value comes from a URL, so `field` checks it first."""

    field: forms.Field = forms.CharField()
    options: list[tuple[str, str]] = []

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return self.options

    def cleaned(self) -> Any:
        try:
            return self.field.clean(self.value())
        except forms.ValidationError as error:
            raise IncorrectLookupParameters(error) from None

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return self.narrow(queryset, self.cleaned()) if self.value() else queryset

    def narrow(self, records: QuerySet[Any], value: Any) -> QuerySet[Any]:
        return records.filter(**{str(self.parameter_name): value})


class LinkFilter(Filter):
    """Set by links from other pages, and shown only then."""

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(value, self.label(self.cleaned()))] if (value := self.value()) else []

    def label(self, value: Any) -> str:
        return str(value)

    @property
    def note(self) -> str:
        return f"{self.title}: {self.lookup_choices[0][1]}"


class OfAccount(LinkFilter):
    title, parameter_name, index_order = "account", "account", "account_id"
    field = forms.ModelChoiceField(Account.objects.all())


class NeedsAttention(LinkFilter):
    title, parameter_name = "needs attention", "attention"
    field = forms.TypedChoiceField(choices=[(name, name) for name in KINDS], coerce=KINDS.__getitem__)

    def label(self, value: Kind) -> str:
        return value.title

    def narrow(self, records: QuerySet[Any], value: Kind) -> QuerySet[Any]:
        found = value.find(Horizon.of())
        if isinstance(found, list) or found.model is not records.model:
            return records.none()
        return records.filter(pk__in=found.order_by().values("pk"))


class OfContract(LinkFilter):
    title, parameter_name = "contract", "contract"
    field = forms.ModelChoiceField(Contract.objects.all())


class DocumentsOfContract(OfContract):
    def narrow(self, records: QuerySet[Any], value: Contract) -> QuerySet[Any]:
        return records & documents_of([value.pk])


class UsageOfContract(OfContract):
    index_order = "line_id"

    def narrow(self, records: QuerySet[Any], value: Contract) -> QuerySet[Any]:
        return records.filter(line__contract=value)


class OfLine(LinkFilter):
    title, parameter_name, index_order = "line", "line", "-date"
    field = forms.ModelChoiceField(ContractLine.objects.select_related("contract"))

    def label(self, value: ContractLine) -> str:
        return f"{value.number} of {value.contract}"


class CreatedRun(LinkFilter):
    title, parameter_name, index_order = "made by run", "created_run", "created_run"
    field = forms.UUIDField()


class ClosedRun(CreatedRun):
    title, parameter_name, index_order = "completed or discarded by run", "closed_run", "closed_run"


class ChangedRun(CreatedRun):
    title, parameter_name, index_order = "changed by run", "events__run_id", "events__run_id"

    def narrow(self, records: QuerySet[Any], value: UUID) -> QuerySet[Any]:
        # A run may log several events for a contract. Joining only the first needs no DISTINCT over them all.
        earlier = Event.objects.filter(contract=OuterRef("pk"), run_id=value, id__lt=OuterRef("events__id"))
        return records.filter(~Exists(earlier), events__run_id=value)


class Due(Filter):
    title, parameter_name, index_order = "billing", "due", "next_billing_date"
    field = forms.ChoiceField(choices=(options := [("1", "Due to bill")]))

    def narrow(self, records: QuerySet[Any], value: str) -> QuerySet[Any]:
        return records.filter(next_billing_date__lte=today())


class Ending(Filter):
    title, parameter_name, index_order = "end", "ending", "end_date"
    options = [(str(days), f"Within {days} days") for days in (7, 30, 90)]
    field = forms.IntegerField(min_value=0, max_value=36_600)

    def narrow(self, records: QuerySet[Any], value: int) -> QuerySet[Any]:
        return records.filter(status=Contract.Status.ACTIVE, end_date__range=(today(), today() + timedelta(days=value)))


class Renewal(Filter):
    title, parameter_name = "renewal", "renewal"
    options = [("open", "Yet to be renewed"), ("automatic", "Renews automatically"), ("notice", "Do not renew")]
    field = forms.ChoiceField(choices=options)

    def narrow(self, records: QuerySet[Any], value: str) -> QuerySet[Any]:
        if value == "open":
            return records & unrenewed()
        return records.filter(do_not_renew=True) if value == "notice" else records.filter(auto_renew=True)


class Unapproved(Filter):
    title, parameter_name = "approval", "unapproved"
    field = forms.ChoiceField(choices=(options := [("1", "Ready, not approved")]))

    def narrow(self, records: QuerySet[Any], value: str) -> QuerySet[Any]:
        return records.filter(status=ChangeRequest.Status.READY, approved_by="")


class OfCompany(Filter):
    title, parameter_name = "company", "company"
    field = forms.ModelChoiceField(Company.objects.all())

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        companies = [(str(company.pk), company.name) for company in Company.objects.order_by("name")]
        return companies if len(companies) > 1 or self.value() else []


class InCurrency(TextFilter, Filter):
    title, parameter_name = "currency", "currency"
    field = CodeField()


class ThroughContracts(Filter):
    """Documents have no index on company or currency, and outnumber the contracts that they share both with."""

    def narrow(self, records: QuerySet[Any], value: Any) -> QuerySet[Any]:
        contracts = super().narrow(Contract.objects.all(), value)
        accounts = list(contracts.values_list("account", flat=True)[: MOST_SORTED + 1])
        # With more than that, a scan of the documents soon has enough of them.
        return super().narrow(records if len(accounts) > MOST_SORTED else records.filter(account__in=accounts), value)


class DocumentsOfCompany(ThroughContracts, OfCompany):
    pass


class DocumentsInCurrency(ThroughContracts, InCurrency):
    pass


class DocumentStatus(admin.ChoicesFieldListFilter):
    @property
    def index_order(self) -> str | None:
        return "account_id" if self.lookup_val == [Document.Status.DRAFT] else None


class DateRange(RangeDateFilter):
    """Takes dates as files do. With one that it cannot read it keeps nothing, or "select all" would take everything."""

    index_order = "-date"
    fault = ""

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        days = {}
        for parameter, text in self.used_parameters.items():
            if len(found := set(dates.readings(str(text).strip()).values())) != 1:
                problem = "could be either of two days" if found else "is not a date"
                self.fault = f"{quoted(str(text))} {problem}. Write it like {today()}."
                return queryset.none()
            days[parameter] = found.pop()
        self.used_parameters.update({parameter: day.isoformat() for parameter, day in days.items()})
        since, through = (days.get(parameter) for parameter in self.expected_parameters())
        if since and through and since > through:
            self.fault = f"The first date, {since}, is after the last, {through}."
        return super().queryset(request, queryset)
