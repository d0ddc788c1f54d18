"""Processes whose documents or postings bear the run's date, which may lie in a month that a company has closed."""

from collections import defaultdict
from dataclasses import replace

from django.db.models import Q, QuerySet

from background.context import Context
from background.errors import Refused
from background.selection import Selection
from billing.catalogue.open_days import OpenDays
from billing.processes.base import BillingProcess


def come_by(ctx: Context, field: str) -> Q:
    """Records whose day has come: by the run's date or, for a routine's step, by their company's first open day."""
    condition = Q(**{f"{field}__lte": ctx.date})
    if ctx.in_routine:
        days = OpenDays()
        for key in days.closed_on(ctx.date):
            condition |= Q(company=key, **{f"{field}__lte": days.first_from(key, ctx.date)})
    return condition


class DatedProcess(BillingProcess):
    """A routine's step uses each company's first open day instead. Any other run is refused."""

    def check_selection(self, ctx: Context, selection: Selection) -> None:
        days = OpenDays()
        for key in [] if ctx.in_routine else days.closed_on(ctx.date):
            eligible = self.start(ctx)
            assert isinstance(eligible, QuerySet)
            if selection.narrow(eligible).filter(company=key).exists():
                raise Refused(days.objection(key, ctx.date))

    def execute(self, ctx: Context, keys: list[int]) -> None:
        days = OpenDays.held()
        if not days.closed_on(ctx.date):
            super().execute(ctx, keys)
            return
        assert self.model
        companies = dict(self.model._default_manager.filter(pk__in=keys).values_list("pk", "company"))
        by_day = defaultdict(list)
        for key in keys:
            by_day[days.first_from(companies.get(key, 0), ctx.date)].append(key)
        for day, some in by_day.items():
            if day == ctx.date or ctx.in_routine:
                super().execute(replace(ctx, date=day), some)
            else:
                for key in some:
                    ctx.reject(key, f"The month of the run's date has been closed. Use {day} or later.")
