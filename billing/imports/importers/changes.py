"""Changes to active contracts: the rows of a contract make one ready change request."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from django.db.models import F

from billing.calc.errors import NothingToDo
from billing.changes.requests import request_changes
from billing.changes.routing import GivenRequest
from billing.contracts.subscriptions import term_ids
from billing.imports.faults import BadCell
from billing.imports.importers.base import Importer, Record, Row, contract_ids
from billing.imports.importers.catalogue import Catalogue
from billing.imports.reading import columns, words
from billing.models.catalogue import Pricing, Product
from billing.models.changes import ChangeLine, ChangeRequest
from billing.models.contracts import Contract, ContractLine
from billing.models.parties import Account
from billing.results import Effect

_OF_A_LINE = (
    "quantity",
    "unit_price",
    "pricing",
    "discount_percent",
    "discount_until",
    "tax_code",
    "billing_term",
    "renew",
)
_OF_A_NEW_LINE = ("description", "billing_type", "charge_term", "billing_anchor", "timing")
_OF_A_CONTRACT = ("end_date", "account", "purchase_order")
_ROW_FIELDS = (
    "effective_date",
    "end_date",
    "quantity",
    "unit_price",
    "discount_percent",
    "discount_until",
    "billing_term",
    "renew",
)
_REQUEST_FIELDS = ("reason", "end_date", "refund", "account_id", "purchase_order")


class Changes(Importer):
    name, noun, key = "changes", "Change requests", "contract"
    tables, locks = [ChangeRequest, ChangeLine], Contract
    columns = [
        columns.Reference("contract", Contract.reference, required=True),
        columns.Number("line", ContractLine.number),
        columns.Date("effective_date", ChangeLine.effective_date),
        columns.Number("quantity", ChangeLine.quantity),
        columns.Price("unit_price", ChangeLine.unit_price),
        columns.Reference("pricing", Pricing.reference),
        columns.Percent("discount_percent", ChangeLine.discount_percent),
        columns.Column("tax_code", ChangeLine.tax_codes, words.tax_codes, default=None),
        columns.Date("end_date", ChangeLine.end_date),
        columns.Column("reason", ChangeRequest.reason),
        columns.Reference("product", Product.reference),
        columns.Date("discount_until", ChangeLine.discount_until),
        columns.Column("billing_term", ChangeLine.billing_term, words.term),
        columns.Column("renew", ChangeLine.renew, words.yes_or_no),
        columns.Column("description", ChangeLine.description, str),
        columns.Choice("billing_type", ChangeLine.billing_type, default=""),
        columns.Column("charge_term", ChangeLine.charge_term, words.term),
        columns.Date("billing_anchor", ChangeLine.billing_anchor),
        columns.Choice("timing", ChangeLine.timing, default=""),
        columns.Reference("account", Account.reference),
        columns.Reference("purchase_order", ChangeRequest.purchase_order),
        columns.Column("refund", ChangeRequest.refund, words.yes_or_no, default=None),
        columns.Column("accept_late_notice", ChangeRequest.accept_late_notice, words.yes_or_no, default=None),
    ]

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.catalogue = Catalogue(self.summary, self.actor)
        self.repeats = 0  # records that ask for the same as their subscription's latest request

    def take(self, records: list[Record]) -> None:
        ids, wanted, rows = contract_ids(records), [], []
        self.catalogue.load_for_changes(records)
        earlier = _earlier_requests(ids.values())
        for record in records:
            try:
                key = ids[record[0].cells["contract"]]
                if (read := self._request(record, key)) and not _is_repeat(read[0], record[0], earlier[key]):
                    wanted.append(read[0])
                    rows.append(read[1])
                elif read:
                    self.repeats += 1
            except BadCell as fault:
                self.refuse(record[0], fault)
        result = request_changes(wanted, day=self.today, actor=self.actor)
        for position, error in result.refused:
            row = rows[position][error.part]
            if isinstance(error, NothingToDo):
                self.summary.remark("Contracts that are already as the file asks", [row.cells["contract"]])
            else:
                self.refuse(row, error)
        self.summary.counts.update(
            {Effect.CREATED: len(result.done), Effect.UNCHANGED: len(records) - len(result.done)}
        )

    def finish(self) -> None:
        if self.summary.written:
            self.summary.notes.append("The requests are ready. Contracts change when Apply Change Requests runs.")

    def _request(self, record: Record, contract_id: int) -> tuple[GivenRequest, dict[Any, Row]] | None:
        """With the row that each of its changes came from."""
        faults_before = len(self.faults)
        whole = self.defaults | self.agreed(
            record, "reason", "refund", "accept_late_notice", "account", "purchase_order"
        )
        request = ChangeRequest(contract_id=contract_id, reason=whole["reason"], purchase_order=whole["purchase_order"])
        request.refund, request.accept_late_notice = whole["refund"] is not False, bool(whole["accept_late_notice"])
        changes: list[ChangeLine] = []
        numbers: list[int | None] = []
        rows: dict[Any, Row] = {None: record[0]}
        # A row that stands twice counts once, unless it adds a line.
        for row in {row.number if _adds_a_line(row) else tuple(row.cells.values()): row for row in record}.values():
            cells = self.defaults | row.cells
            try:
                if cells["account"] or cells["purchase_order"]:
                    request.account_id = (
                        self.catalogue.accounts[cells["account"]][0] if cells["account"] else request.account_id
                    )
                    _set_once(request, "effective_date", cells["effective_date"])
                if not cells["line"] and not cells["product"]:
                    _check_whole_contract(cells)
                    _set_once(request, "end_date", cells["end_date"])
                    continue
                rows[len(changes)] = row
                changes.append(self._change_line(cells))
                numbers.append(cells["line"])
            except BadCell as error:
                self.refuse(row, error)
        return None if len(self.faults) > faults_before else (GivenRequest(request, changes, numbers), rows)

    def _change_line(self, cells: dict[str, Any]) -> ChangeLine:
        row = ChangeLine(
            pricing_id=self.catalogue.structures[cells["pricing"]].id if cells["pricing"] else None,
            tax_codes=list(cells["tax_code"] or ()),
            **{name: cells[name] for name in (*_ROW_FIELDS, *_OF_A_NEW_LINE) if cells[name] not in (None, "")},
        )
        if not cells["line"]:
            key, name = self.catalogue.products[cells["product"]]
            row.product = Product(id=key, reference=cells["product"], name=name)
        elif fixed := next((name for name in ("product", *_OF_A_NEW_LINE) if cells[name]), ""):
            raise BadCell(f"A line keeps its {fixed}. End it, and add another in a row with no line.", fixed)
        return row


def _adds_a_line(row: Row) -> bool:
    return bool(row.cells.get("product")) and not row.cells.get("line")


def _set_once(request: ChangeRequest, name: str, value: Any) -> None:
    if value and (earlier := getattr(request, name)) not in (None, value):
        raise BadCell(f"An earlier row gives the {name.replace('_', ' ')} {earlier}.", name)
    setattr(request, name, value or getattr(request, name))


def _check_whole_contract(cells: dict[str, Any]) -> None:
    if given := [name for name in (*_OF_A_LINE, *_OF_A_NEW_LINE) if cells[name] not in (None, "")]:
        raise BadCell(f"Say which line the {given[0]} is for, or which product to add.", "line")
    if not any(cells[name] for name in _OF_A_CONTRACT):
        raise BadCell("Give a line to change, a product to add, or an end_date, account or purchase_order.", "end_date")


def _is_repeat(given: GivenRequest, row: Row, earlier: list[object]) -> bool:
    """The same file twice changes nothing."""
    content = _content(given)
    if content in earlier and content != earlier[-1]:
        # An old file imported by mistake would undo the later changes, and a repeat on purpose must not be lost.
        fault = "had this change before, and others since. To repeat it, give it another reason."
        raise BadCell(f"{row.cells['contract']} {fault}", "contract")
    return content in earlier


def _content(given: GivenRequest) -> object:
    """Equal for requests that ask for the same."""
    fields = (*_ROW_FIELDS, *_OF_A_NEW_LINE, "product_id", "pricing_id")
    changes = Counter(
        (number, *(getattr(row, name) for name in fields), *row.tax_codes)
        for row, number in zip(given.rows, given.numbers, strict=True)
    )
    request = given.request
    since = request.effective_date if request.percent is None else None
    return *(getattr(request, name) for name in _REQUEST_FIELDS), since, changes


def _earlier_requests(contract_ids: Iterable[int]) -> dict[int, list[object]]:
    """By contract, the content of each request in its subscription, oldest first."""
    subscriptions = term_ids(contract_ids)
    requests = ChangeRequest.objects.filter(contract__in={key for terms in subscriptions.values() for key in terms})
    requests = requests.exclude(status=ChangeRequest.Status.REJECTED).defer("effect")
    rows, found = defaultdict(list), defaultdict(list)
    for row in ChangeLine.objects.filter(request__in=requests).annotate(number=F("line__number")):
        rows[row.request_id].append(row)
    for request in requests:
        given = GivenRequest(request, rows[request.pk], [row.number for row in rows[request.pk]])
        found[request.contract_id].append((request.pk, _content(given)))
    return {
        named: [
            content for _, content in sorted((each for key in terms for each in found[key]), key=lambda each: each[0])
        ]
        for named, terms in subscriptions.items()
    }
