"""Usage and payments, which come in by the thousand, and what is open."""

from collections.abc import Sequence
from typing import Any

from django.http import HttpResponse
from ninja import Body, Query

from billing.api import references
from billing.api.bodies import Text, body, cells, many
from billing.api.endpoints import Endpoints, Request
from billing.api.paging import Paging, given, page
from billing.api.replies import page_of, reply
from billing.api.writing import Given, at, write
from billing.exports.resources import ACCOUNTS, OPEN_ITEMS, PAYMENTS
from billing.exports.shapes import Json, Shape
from billing.history.permissions import permission
from billing.imports.importers.base import Importer
from billing.imports.importers.receivables import Payments
from billing.imports.importers.usage import UsageRecords
from billing.models import OpenItem, Payment, Usage
from billing.models.payments import PaymentStatus
from billing.results import Effect

usage, receivables = Endpoints("Usage"), Endpoints("Receivables")

COUNTS = Shape("Counts", {"created": int, "unchanged": int})
_USED = {"usage_id": "u-1", "contract": "C-1", "line": 2, "date": "2026-01-10", "quantity": "1500"}
_PAID = {"payment_id": "p-1", "date": "2026-02-10", "amount": "71.36", "currency": "EUR", "invoice": "INV-000001"}
UsageList: Any = many(body("UsageValues", cells(UsageRecords.columns), _USED))
PaymentList: Any = many(body("PaymentValues", cells(Payments.columns), _PAID))


class PaymentFilter(Paging):
    status: PaymentStatus | None = None


class ItemFilter(Paging):
    account: Text | None = None


def _take(kind: type[Importer], rows: Sequence[Json], request: Request) -> HttpResponse:
    counts = write(kind, [Given(row, at(index)) for index, row in enumerate(rows)], request.auth).summary.counts
    return reply({"created": counts[Effect.CREATED], "unchanged": counts[Effect.UNCHANGED]})


@usage.post("usage", needs=[permission("add", Usage)], replies={200: COUNTS})
def record_usage(request: Request, rows: Body[UsageList]) -> HttpResponse:
    """All or nothing. A known `usage_id` is counted once."""
    return _take(UsageRecords, rows, request)


@receivables.post("payments", needs=[permission("add", Payment)], replies={200: COUNTS})
def record_payments(request: Request, rows: Body[PaymentList]) -> HttpResponse:
    """All or nothing. A known `payment_id` is counted once. They wait for the process `match_payments`."""
    return _take(Payments, rows, request)


@receivables.get("payments", needs=[PAYMENTS.permission], replies={200: page_of(PAYMENTS.shape)})
def list_payments(request: Request, query: Query[PaymentFilter]) -> HttpResponse:
    return page(PAYMENTS, Payment.objects.filter(**given(status=query.status)), query)


@receivables.get("payments/{path:ref}", needs=[PAYMENTS.permission], replies={200: PAYMENTS.shape})
def get_payment(request: Request, ref: str) -> HttpResponse:
    return references.show(PAYMENTS, ref)


@receivables.get("open_items", needs=[OPEN_ITEMS.permission], replies={200: page_of(OPEN_ITEMS.shape)})
def list_open_items(request: Request, query: Query[ItemFilter]) -> HttpResponse:
    """What is not settled. Credit is negative."""
    filters = given(account=references.filter_by(ACCOUNTS, query.account))
    return page(OPEN_ITEMS, OpenItem.objects.unsettled().filter(**filters), query)
