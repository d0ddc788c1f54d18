"""Records as the API and webhooks give them. Their fields are the columns of the exports."""

from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from itertools import accumulate
from typing import Any, Literal, NamedTuple
from uuid import UUID

from django.db.models import Count, Model

from background.models import LogEntry, Run, Status
from background.process import Mode
from billing.changes.effects import price_values
from billing.contracts.loading import load_contracts
from billing.db.sql import as_array, fetch_dict
from billing.exports import EXPORTS
from billing.exports.base import Out, money, number, yes_or_no
from billing.exports.shapes import Json, Shape, Sheet, source_of, time_text, type_of
from billing.history.permissions import permission
from billing.imports.importers import IMPORTERS
from billing.models import ChangeLine, ChangeRequest, Contract, ContractLine, Document, DocumentLine, DocumentTax

MOST_LINES = 10_000  # of the records that are loaded together, unless the first alone has more


class Resource(NamedTuple):
    shape: Shape
    model: type[Model]
    load: Callable[[Collection[Any]], dict[Any, Json]]  # by id; one that does not exist is left out
    lines: tuple[type[Model], str] | None = None  # their model, and its field that names the record

    @property
    def permission(self) -> str:
        return permission("view", self.model)

    def sizes(self, keys: Collection[Any]) -> dict[Any, int]:
        """How many lines each has."""
        if not self.lines or len(keys) < 2:
            return {}
        model, owner = self.lines
        return dict(model._default_manager.filter(**{f"{owner}__in": keys}).values_list(owner).annotate(Count("pk")))


def how_many_fit(sizes: Sequence[int]) -> int:
    return sum(total <= MOST_LINES for total in accumulate(sizes)) or min(len(sizes), 1)


def _plain(name: str, sheet: Sheet) -> Resource:
    return Resource(Shape(name, sheet.fields), sheet.model, sheet.load)


ACCOUNTS = _plain("Account", Sheet.of(EXPORTS["accounts"]))
PRODUCTS = _plain("Product", Sheet.of(EXPORTS["products"]))
PAYMENTS = _plain("Payment", Sheet.of(EXPORTS["payments"]))
OPEN_ITEMS = _plain(
    "OpenItem", Sheet(EXPORTS["open_items"].model, [*EXPORTS["open_items"].columns, Out("type", "kind")])
)
LOG = _plain("LogEntry", Sheet(LogEntry, map(Out, ["at", "level", "record", "message"])))

# Contracts

_OF_LINES = EXPORTS["contract_lines"].columns
# What each row of a contracts file repeats.
OF_THE_CONTRACT = {
    column.name: column._replace(source=column.source.removeprefix("contract__"))
    for column in _OF_LINES
    if isinstance(column.source, str) and column.source.startswith("contract__")
}
_CONTRACT = Sheet(
    Contract, ({column.name: column for column in EXPORTS["contracts"].columns} | OF_THE_CONTRACT).values()
)
_LINE = Sheet(
    ContractLine,
    [*(column for column in _OF_LINES if column.name not in OF_THE_CONTRACT), Out("held", written=yes_or_no)],
    ["number"],
)
_PRICE = Shape(
    "Price",
    {"from": date, "quantity": Decimal | None, "unit_price": Decimal | None, "pricing": str | None}
    | {"discount_percent": Decimal},
)
_RENEWALS = "SELECT renews_id, reference FROM billing_contract WHERE renews_id = ANY (%s::bigint[]) AND NOT withdrawn"


def _contracts(keys: Collection[int]) -> dict[int, Json]:
    records, lines, loaded = _CONTRACT.load(keys), _LINE.load_by("contract", keys), load_contracts(keys)
    renewals = fetch_dict(_RENEWALS, as_array(keys))
    for key, record in records.items():
        prices = {line.number: price_values(line) for line in loaded[key].lines}
        record["renewed_as"] = renewals.get(key)
        record["lines"] = [line | {"prices": prices.get(line["line"], [])} for line in lines[key]]
    return records


LINE = Shape("ContractLine", _LINE.fields | {"prices": [_PRICE]})
CONTRACTS = Resource(
    Shape("Contract", _CONTRACT.fields | {"renewed_as": str | None, "lines": [LINE]}),
    Contract,
    _contracts,
    (ContractLine, "contract"),
)

# Documents

_DOCUMENT = Sheet.of(EXPORTS["documents"])
_CURRENCY = Out("currency", "document__currency")
_ENTRY = Sheet(
    DocumentLine,
    [*(each for each in EXPORTS["lines"].columns if not str(source_of(each)).startswith("document_")), _CURRENCY],
)
_TAX = Sheet(
    DocumentTax,
    [
        *(Out("tax_code", "code"), Out("rate", written=number), Out("category")),
        *(Out("taxable", written=money), Out("tax", written=money), _CURRENCY),
    ],
    ["code", "rate", "category"],
)
_OPEN = "SELECT document_id, open FROM billing_openitem WHERE document_id = ANY (%s::bigint[])"


def _rows_of(kind: str, keys: Collection[int]) -> list[tuple[Any, ...]]:
    rows_of = EXPORTS[kind].rows_of
    assert rows_of
    return rows_of(list(keys))


def _documents(keys: Collection[int]) -> dict[int, Json]:
    records = {record["id"]: record for record in map(_DOCUMENT.record, _rows_of("documents", keys))}
    lines, taxes = (sheet.load_by("document", keys) for sheet in (_ENTRY, _TAX))
    still_open = fetch_dict(_OPEN, as_array(keys))
    for key, record in records.items():
        record |= {"open": money(still_open.get(key), record["currency"]) or None}
        record |= {"lines": lines[key], "taxes": taxes[key]}
    return records


_PARTS = {"lines": [Shape("DocumentLine", _ENTRY.fields)], "taxes": [Shape("DocumentTax", _TAX.fields)]}
DOCUMENTS = Resource(
    Shape("Document", _DOCUMENT.fields | {"open": Decimal | None} | _PARTS),
    Document,
    _documents,
    (DocumentLine, "document"),
)

# Change requests

_CHANGE_ROW = Sheet.of(EXPORTS["changes"])
# What each row of a request has in common.
OF_THE_REQUEST = ("contract", "reason", "refund", "accept_late_notice")
_REQUEST = Sheet(
    ChangeRequest,
    [
        *(Out("id"), Out("status"), Out("contract", "contract__reference")),
        *map(Out, [*OF_THE_REQUEST[1:], "prepared_by", "ready_at", "approved_by"]),
    ],
)


_CHANGE = Shape(
    "Change",
    {
        column.name: type_of(column.field.model, Out(column.field.name)) | None
        for column in IMPORTERS["changes"].columns
        if column.name not in OF_THE_REQUEST
    },
)


def _requests(keys: Collection[int]) -> dict[int, Json]:
    records: dict[int, Json] = {key: record | {"lines": []} for key, record in _REQUEST.load(keys).items()}
    for row in map(_CHANGE_ROW.record, _rows_of("changes", keys)):
        records[row["request"]]["lines"].append({name: row[name] for name in _CHANGE.fields})
    return records


CHANGES = Resource(
    Shape("ChangeRequest", _REQUEST.fields | {"lines": [_CHANGE]}), ChangeRequest, _requests, (ChangeLine, "request")
)

# Runs

_OF_A_RUN: Mapping[str, Any] = {
    "process": str,
    "status": Literal[tuple(Status.values)],
    "preview": bool,
    "mode": Literal[tuple(Mode.values)],
    "started_by": str,
    **dict.fromkeys(["scope_size", "queue_size", "selected", "succeeded", "skipped", "failed", "not_reached"], int),
}
_TIMES = ("created_at", "started_at", "finished_at")
_RUN = Shape(
    "Run",
    {
        "id": UUID,
        "date": date,
        **_OF_A_RUN,
        **dict.fromkeys(["name", "message", "selection"], str | None),
        "parameters": dict[str, Any],
        "totals": dict[str, dict[str, Decimal]],
        **dict.fromkeys(_TIMES, datetime | None),
        **dict.fromkeys(["follows", "retry_of"], UUID | None),
        "follow_ons": list[UUID],
    },
)


def _runs(keys: Collection[UUID]) -> dict[UUID, Json]:
    records: dict[Any, Json] = {
        run.pk: {
            "id": str(run.pk),
            "date": run.date.isoformat(),
            **{name: getattr(run, name) for name in _OF_A_RUN},
            "name": run.name or None,
            "message": run.message or None,
            "selection": run.selection_label or None,
            "parameters": run.params,
            "totals": run.stored_totals,
            **{name: time_text(getattr(run, name)) for name in _TIMES},
            "follows": run.follows_id and str(run.follows_id),
            "retry_of": run.retry_of_id and str(run.retry_of_id),
            "follow_ons": [],
        }
        for run in Run.objects.light().filter(pk__in=keys)
    }
    for earlier, key in Run.objects.filter(follows__in=keys).order_by("created_at").values_list("follows", "pk"):
        records[earlier]["follow_ons"].append(str(key))
    return records


RUNS = Resource(_RUN, Run, _runs)
