"""Contracts with their lines, and their next invoices."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any

from django.db import transaction
from django.http import HttpResponse
from django.utils import timezone
from ninja import Body, Query
from pydantic import BaseModel, Field

from billing.api import references
from billing.api.bodies import Day, ReadOnly, Text, body, cells, day, many, optional
from billing.api.endpoints import Endpoints, Request
from billing.api.paging import Paging, given, page
from billing.api.problems import Fault, Problem
from billing.api.replies import page_of, record, reply, schema
from billing.api.writing import Given, Path, at, write
from billing.calc.errors import RuleError
from billing.calc.terms import EARLIEST_DATE, LATEST_DATE
from billing.contracts.loading import lock_contracts
from billing.exports.resources import ACCOUNTS, CONTRACTS, DOCUMENTS, LINE, OF_THE_CONTRACT
from billing.exports.shapes import Json, Shape
from billing.imports.importers.contracts import Contracts
from billing.imports.reading.columns import Date
from billing.invoicing.next_invoice import next_invoice
from billing.models import Contract
from billing.models.contracts import ContractStatus

endpoints = Endpoints("Contracts")

_OWN = [column for column in Contracts.columns if column.name in OF_THE_CONTRACT]
_OF_A_LINE = [column for column in Contracts.columns if column.name not in OF_THE_CONTRACT]
_READ_ONLY = [name for name in CONTRACTS.shape.fields if name not in (*OF_THE_CONTRACT, "lines")]
_READ_ONLY_IN_A_LINE = [name for name in LINE.fields if name not in {column.name for column in _OF_A_LINE}]
# They follow from the rest, so they are out of date as soon as a record that was read is edited.
_FIGURES = ("tcv", "mrr", "total_billed", "prices")

LineValues: Any = body(
    "LineValues", cells(_OF_A_LINE, all_optional=True) | dict.fromkeys(_READ_ONLY_IN_A_LINE, optional(ReadOnly))
)
ContractValues: Any = body(
    "ContractValues",
    cells(_OWN, all_optional=True)
    | {"lines": optional(many(LineValues, fewest=1))}
    | dict.fromkeys(_READ_ONLY, optional(ReadOnly)),
    {
        "account": "ALDER",
        "currency": "EUR",
        "lines": [{"product": "Team plan", "start_date": "2026-01-01", "quantity": "3", "unit_price": "19.99"}],
    },
)
NEXT_INVOICE = Shape(
    "NextInvoice", {"document": schema(Shape("PreviewedDocument", {**DOCUMENTS.shape.fields, "id": None})) | None}
)


class _ExactContracts(Contracts):
    is_exact = True


class ContractFilter(Paging):
    account: Text | None = None
    status: ContractStatus | None = None


class PreviewDay(BaseModel):
    date: Annotated[Day | None, Field(description="Of the bill run from which to look. Default: today.")] = None


@endpoints.get("contracts", needs=[CONTRACTS.permission], replies={200: page_of(CONTRACTS.shape)})
def list_contracts(request: Request, query: Query[ContractFilter]) -> HttpResponse:
    filters = given(status=query.status, account=references.filter_by(ACCOUNTS, query.account))
    return page(CONTRACTS, Contract.objects.filter(**filters), query)


# Before the contract's own path, which takes any text.
@endpoints.get(
    "contracts/{path:ref}/next_invoice",
    needs=[CONTRACTS.permission, DOCUMENTS.permission],
    replies={200: NEXT_INVOICE},
    in_snapshot=False,
)
def preview_next_invoice(request: Request, ref: str, query: Query[PreviewDay]) -> HttpResponse:
    """What Billing would draft next for this contract alone, or null. A draft contract counts as activated."""
    if query.date and not EARLIEST_DATE <= query.date <= LATEST_DATE:
        raise Problem.of_parameter("date", f"Dates run from {EARLIEST_DATE} to {LATEST_DATE}.")
    try:
        with next_invoice(references.find(CONTRACTS, ref), query.date or timezone.localdate()) as key:
            return reply({"document": key and record(DOCUMENTS, key) | {"id": None}})
    except RuleError as error:
        raise Problem(409, str(error)) from None


@endpoints.get("contracts/{path:ref}", needs=[CONTRACTS.permission], replies={200: CONTRACTS.shape})
def get_contract(request: Request, ref: str) -> HttpResponse:
    return references.show(CONTRACTS, ref)


@endpoints.put(
    "contracts/{path:ref}", needs=Contracts.permissions(), replies={200: CONTRACTS.shape, 201: CONTRACTS.shape}
)
def put_contract(request: Request, ref: str, values: Body[ContractValues]) -> HttpResponse:
    """Creates or updates a draft, which gets exactly these `lines`. A field that is left out keeps its value.

    Of an active contract, only how it renews can be changed here.
    """
    reference = references.checked(Contracts, ref, values)
    if reference.endswith("/next_invoice"):
        raise Problem.of_parameter("ref", "A reference that ends so could not be read again.")
    before: Json = {"lines": []}
    if key := references.key_of(CONTRACTS, reference):
        lock_contracts([key])
        before = record(CONTRACTS, key)
    importer = _write(_rows(reference, values, before), request)
    after = record(CONTRACTS, key or references.find(CONTRACTS, reference))
    if faults := list(_attempts_to_set(values, before, after)):
        raise Problem(422, faults=faults)
    return reply(after, references.status_after(importer))


def _write(rows: list[Given], request: Request) -> Contracts:
    try:
        with transaction.atomic():
            return write(_ExactContracts, rows, request.auth)
    except Problem as problem:
        if problem.status_code != 409:
            raise
        # As with a file, the very rows that made a contract can be sent again, whatever has changed since.
        with suppress(Problem):
            if not (importer := write(Contracts, rows, request.auth)).summary.written:
                return importer
        raise


def _rows(reference: str, values: Json, stored: Json) -> list[Given]:
    """A file must repeat the required columns, so those that the request leaves out come from the stored record."""
    lacking: list[Path] = []

    def complete(part: Json, had: Json, columns: list[Any], *path: str | int) -> Json:
        row = {column.name: part[column.name] for column in columns if column.name in part}
        for column in (each for each in columns if each.required and each.name not in row):
            if column.name in had:
                row[column.name] = day(had[column.name]) if isinstance(column, Date) else had[column.name]
            else:
                lacking.append([*path, column.name])
        return row

    own, had = complete({**values, "contract": reference}, stored, _OWN), _by_number(stored)
    lines = values.get("lines") or [{"line": number} for number in had]
    rows = []
    for index, line in enumerate(lines):
        kept = had.get(line.get("line") or index + 1, {})
        if line.get("product", kept.get("product")) != kept.get("product"):  # That makes it a new line.
            kept = {}
        row = own | complete(line, kept, _OF_A_LINE, "lines", index)
        rows.append(Given(row, at("lines", index, but=OF_THE_CONTRACT)))
    if lacking := lacking + ([] if rows else [["lines"]]):
        raise Problem(422, faults=[Fault("This is required, as there is no value to keep.", path) for path in lacking])
    return rows


def _by_number(contract: Json) -> dict[int, Json]:
    return {line["line"]: line for line in contract["lines"]}


def _attempts_to_set(values: Json, *stored: Json) -> Iterator[Fault]:
    """A field that is only read may be sent back as it is. Another value must not be dropped unseen."""
    numbered = list(map(_by_number, stored))
    parts: list[tuple[Path, Json, Any, list[str]]] = [((), values, stored, _READ_ONLY)]
    for index, line in enumerate(values.get("lines", ())):
        had = [lines.get(line.get("line") or index + 1, {}) for lines in numbered]
        parts.append((("lines", index), line, had, _READ_ONLY_IN_A_LINE))
    for path, part, had, names in parts:
        for name in (name for name in names if name in part and name not in _FIGURES):
            if not any(name in each and each[name] == part[name] for each in had):
                advice = "Give it for each line" if not path and name in LINE.fields else "Leave it out"
                yield Fault(f"This cannot be set here. {advice}.", [*path, name])
