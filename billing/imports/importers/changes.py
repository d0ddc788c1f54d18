"""Changes to active contracts: the rows of a contract make one ready change request."""

from typing import Any

from billing.calc.errors import NothingToDo
from billing.changes.requests import request_changes
from billing.changes.routing import GivenRequest
from billing.imports.faults import BadCell
from billing.imports.importers.base import Importer, Record, Row, contract_ids
from billing.imports.importers.catalogue import Catalogue
from billing.imports.importers.earlier_requests import AS_GIVEN, EarlierRequests
from billing.imports.reading import words
from billing.imports.reading.columns import Choice, Column, Date, Number, Percent, Price, Reference
from billing.models import Account, ChangeRequest, Contract, ContractLine, Pricing, Product
from billing.models.changes import ChangeLine
from billing.results import Effect

_OF_A_PRICE = ("quantity", "unit_price", "pricing", "discount_percent", "discount_until")
_OF_A_LINE = (*_OF_A_PRICE, "tax_code", "billing_term", "renew")
_OF_A_NEW_LINE = ("description", "billing_type", "charge_term", "billing_anchor", "timing")
_OF_A_CONTRACT = ("end_date", "account", "purchase_order")
_OF_A_REQUEST = ("reason", "refund", "accept_late_notice", "account", "purchase_order")


class Changes(Importer):
    name, noun, key = "changes", "Change requests", "contract"
    tables, locks = [ChangeRequest, ChangeLine], Contract
    columns = [
        Reference("contract", Contract.reference, required=True),
        Number("line", ContractLine.number),
        Date("effective_date", ChangeLine.effective_date),
        Number("quantity", ChangeLine.quantity),
        Price("unit_price", ChangeLine.unit_price),
        Reference("pricing", Pricing.reference),
        Percent("discount_percent", ChangeLine.discount_percent),
        Column("tax_code", ChangeLine.tax_codes, words.tax_codes, default=None),
        Date("end_date", ChangeLine.end_date),
        Column("reason", ChangeRequest.reason),
        Reference("product", Product.reference),
        Date("discount_until", ChangeLine.discount_until),
        Column("billing_term", ChangeLine.billing_term, words.term),
        Column("renew", ChangeLine.renew, words.yes_or_no),
        Column("description", ChangeLine.description, str),
        Choice("billing_type", ChangeLine.billing_type, default=""),
        Column("charge_term", ChangeLine.charge_term, words.term),
        Date("billing_anchor", ChangeLine.billing_anchor),
        Choice("timing", ChangeLine.timing, default=""),
        Reference("account", Account.reference),
        Reference("purchase_order", ChangeRequest.purchase_order),
        Column("refund", ChangeRequest.refund, words.yes_or_no, default=None),
        Column("accept_late_notice", ChangeRequest.accept_late_notice, words.yes_or_no, default=None),
    ]

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.catalogue = Catalogue(self.summary, self.actor)
        self.repeats = 0  # records that ask for the same as their subscription's latest request

    def take(self, records: list[Record]) -> None:
        ids = contract_ids(records)
        self.catalogue.load_for_changes(records)
        earlier, wanted, rows = EarlierRequests(ids.values()), [], []
        for record in records:
            reference, faults_before = record[0].cells["contract"], len(self.faults)
            try:
                given, its_rows = self._request(record, ids[reference])
                if len(self.faults) > faults_before:
                    continue
                if earlier.is_repeat(given, reference):
                    self.repeats += 1
                else:
                    wanted.append(given)
                    rows.append(its_rows)
            except BadCell as fault:
                self.refuse(record[0], fault)
        result = request_changes(wanted, day=self.today, actor=self.actor)
        for position, error in result.refused:
            row = rows[position][error.part]
            if isinstance(error, NothingToDo):
                self.summary.remark("Contracts that are already as the file asks", [row.cells["contract"]])
            else:
                self.refuse(row, error)
        self.summary.counts[Effect.CREATED] += len(result.done)
        self.summary.counts[Effect.UNCHANGED] += len(records) - len(result.done)

    def finish(self) -> None:
        if self.summary.written:
            self.summary.notes.append("The requests are ready. Contracts change when Apply Change Requests runs.")

    def _request(self, record: Record, contract_id: int) -> tuple[GivenRequest, dict[Any, Row]]:
        """With the row that each of its changes came from."""
        whole = self.defaults | self.agreed(record, *_OF_A_REQUEST)
        request = ChangeRequest(
            contract_id=contract_id,
            reason=whole["reason"],
            purchase_order=whole["purchase_order"],
            refund=whole["refund"] is not False,
            accept_late_notice=bool(whole["accept_late_notice"]),
        )
        changes: list[ChangeLine] = []
        numbers: list[int | None] = []
        rows: dict[Any, Row] = {None: record[0]}
        for row in _distinct(record):
            cells = self.defaults | row.cells
            try:
                self._change_contract(request, cells)
                if cells["line"] or cells["product"]:
                    rows[len(changes)] = row
                    changes.append(self._change_line(cells))
                    numbers.append(cells["line"])
            except BadCell as error:
                self.refuse(row, error)
        return GivenRequest(request, changes, numbers), rows

    def _change_contract(self, request: ChangeRequest, cells: dict[str, Any]) -> None:
        """Any row may name an account or a purchase order. Only one with no line or product ends the contract."""
        if cells["account"]:
            request.account_id = self.catalogue.accounts[cells["account"]][0]
        if cells["account"] or cells["purchase_order"]:
            _set_once(request, "effective_date", cells["effective_date"])
        if cells["line"] or cells["product"]:
            return
        if of_a_line := _filled(cells, *_OF_A_LINE, *_OF_A_NEW_LINE):
            raise BadCell(f"Say which line the {of_a_line[0]} is for, or which product to add.", "line")
        if not _filled(cells, *_OF_A_CONTRACT):
            advice = "Give a line to change, a product to add, or an end_date, account or purchase_order."
            raise BadCell(advice, "end_date")
        _set_once(request, "end_date", cells["end_date"])

    def _change_line(self, cells: dict[str, Any]) -> ChangeLine:
        change = ChangeLine(
            pricing_id=self.catalogue.structures[cells["pricing"]].id if cells["pricing"] else None,
            tax_codes=list(cells["tax_code"] or ()),
            **{name: cells[name] for name in _filled(cells, *AS_GIVEN)},
        )
        if not cells["line"]:
            key, name = self.catalogue.products[cells["product"]]
            change.product = Product(id=key, reference=cells["product"], name=name)
        elif fixed := _filled(cells, "product", *_OF_A_NEW_LINE):
            raise BadCell(f"A line keeps its {fixed[0]}. End it, and add another in a row with no line.", fixed[0])
        return change


def _distinct(record: Record) -> list[Row]:
    """A row that stands twice counts once, unless it adds a line."""
    rows: dict[object, Row] = {}
    for row in record:
        adds_a_line = row.cells.get("product") and not row.cells.get("line")
        rows[row.number if adds_a_line else tuple(row.cells.values())] = row
    return list(rows.values())


def _filled(cells: dict[str, Any], *names: str) -> list[str]:
    return [name for name in names if cells[name] not in (None, "")]


def _set_once(request: ChangeRequest, name: str, value: Any) -> None:
    earlier = getattr(request, name)
    if value and earlier not in (None, value):
        raise BadCell(f"An earlier row gives the {name.replace('_', ' ')} {earlier}.", name)
    setattr(request, name, value or earlier)
