"""What the pages of a month end share: their tables, how much they read, and who may open them."""

from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple

from django.contrib import admin
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.urls import reverse

from background.admin.counting import count_up_to
from background.admin.links import record_url
from billing.admin.common.sections import Section
from billing.exports import EXPORTS
from billing.models import Company
from billing.templatetags.billing_pages import money

A_PAGE = 50

# By the name of each page's address, what a user must be allowed.
PERMISSIONS = {
    "month_end": ["billing.view_closedmonth"],
    **{f"{kind}_report": EXPORTS[kind].permissions for kind in ("revenue", "vat", "mrr")},
}


class Size(NamedTuple):
    """How many records a page may read: at once, and in the part that follows it."""

    quick: int
    most: int

    def judge(self, request: HttpRequest, records: QuerySet[Any]) -> str:
        """Whether they are read "now", "soon", or "never"."""
        count = count_up_to(records, self.most + 1)
        if count > self.most:
            return "never"
        return "now" if count <= self.quick or "patient" in request.GET else "soon"


class Cell(NamedTuple):
    text: str
    url: str = ""
    is_number: bool = False
    is_minor: bool = False  # A phone leaves it out.

    @property
    def style(self) -> str:
        return "number" if self.is_number else "wide-only" if self.is_minor else ""


class Table(NamedTuple):
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    @property
    def heads(self) -> list[Cell]:
        cells = self.rows[0] if self.rows else [Cell("")] * len(self.columns)
        return [cell._replace(text=name) for name, cell in zip(self.columns, cells, strict=True)]


def amount(value: Decimal, currency: str, url: str = "") -> Cell:
    """Nothing is behind a zero."""
    return Cell(money(value, currency), url if value else "", is_number=True)


def link(record: Model, *, is_minor: bool = False) -> Cell:
    return Cell(str(record), record_url(type(record), record.pk), is_minor=is_minor)


def export_url(kind: str, since: date, through: date, company: Company | None = None) -> str:
    whose = {"company": company.reference} if company else {}
    return reverse("admin:billing_upload_export", query={"kind": kind, "since": since, "through": through, **whose})


def page(request: HttpRequest, name: str, **context: Any) -> HttpResponse:
    return TemplateResponse(request, f"billing/closing/{name}.html", admin.site.each_context(request) | context)


def records_page(request: HttpRequest, title: str, about: str, rows: Section | None, table: Table) -> HttpResponse:
    """The records behind a figure."""
    return page(request, "records", title=title, about=about, page=rows, table=table)
