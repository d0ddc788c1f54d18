"""Changes to active contracts: the rows of a contract make one ready change request."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from billing.calc.errors import NothingToDo
from billing.calc.pricing import Structure
from billing.changes.proposals import lines_of_requests
from billing.changes.requests import GivenRequest, request_changes
from billing.contracts.loading import load_contracts
from billing.db.contracts import LoadedContract
from billing.imports.faults import BadCell
from billing.imports.importers.base import (
    Importer,
    Named,
    Record,
    Row,
    contract_ids,
    named_structures,
)
from billing.imports.reading import columns, words
from billing.models import ChangeLine, ChangeRequest, Contract, ContractLine, Pricing
from billing.results import Effect

_OF_A_LINE = ("quantity", "unit_price", "pricing", "discount_percent", "tax_code")
_COMPARED = ("line_id", "effective_date", "end_date", "quantity", "unit_price", "pricing_id", "discount_percent")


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
    ]

    def take(self, records: list[Record]) -> None:
        ids, structures = contract_ids(records), named_structures(records)
        contracts, earlier = load_contracts(ids.values()), _earlier_requests(list(ids.values()))
        wanted, rows = [], []
        for record in records:
            try:
                contract = contracts[ids[record[0].cells["contract"]]]
                if (read := self._request(record, contract, structures)) and not self._is_repeat(
                    read[0], contract, earlier[contract.id]
                ):
                    wanted.append(read[0])
                    rows.append(read[1])
            except BadCell as fault:
                self.refuse(record[0], fault)
        result = request_changes(wanted, day=self.today, actor=self.actor)
        needless = [position for position, error in result.refused if isinstance(error, NothingToDo)]
        self.summary.remark(
            "Contracts that are already as the file asks", (rows[each][None].cells["contract"] for each in needless)
        )
        for position, error in result.refused:
            if not isinstance(error, NothingToDo):
                self.refuse(rows[position][error.part], error)
        self.summary.counts.update(
            {Effect.CREATED: len(result.done), Effect.UNCHANGED: len(records) - len(result.done)}
        )

    def finish(self) -> None:
        if self.summary.written:
            self.summary.notes.append("The requests are ready. Contracts change when Apply Change Requests runs.")

    def _request(
        self, record: Record, contract: LoadedContract, structures: Named[Structure]
    ) -> tuple[GivenRequest, dict[Any, Row]] | None:
        """With the row that each of its changes came from."""
        faults_before = len(self.faults)
        changes: list[ChangeLine] = []
        request = ChangeRequest(contract_id=contract.id, reason=self.agreed(record, "reason").get("reason", ""))
        rows: dict[Any, Row] = {None: record[0]}
        for row in {tuple(row.cells.values()): row for row in record}.values():
            cells = self.defaults | row.cells
            try:
                if cells["line"]:
                    rows[len(changes)] = row
                    changes.append(_change_line(cells, contract, structures))
                    continue
                _check_whole_contract(cells)
                if request.end_date not in (None, cells["end_date"]):
                    raise BadCell(f"An earlier row gives the end date {request.end_date}.", "end_date")
                request.end_date = cells["end_date"]
            except BadCell as error:
                self.refuse(row, error)
        return None if len(self.faults) > faults_before else (GivenRequest(request, changes), rows)

    def _is_repeat(self, given: GivenRequest, contract: LoadedContract, earlier: list[object]) -> bool:
        """The same file twice changes nothing."""
        content = _content(*given)
        if content in earlier and content != earlier[-1]:
            # An old file imported by mistake would undo the later changes, and a repeat on purpose must not be lost.
            fault = "had this change before, and others since. To repeat it, give it another reason."
            raise BadCell(f"{contract.reference} {fault}", "contract")
        return content in earlier


def _check_whole_contract(cells: dict[str, Any]) -> None:
    if given := [name for name in _OF_A_LINE if cells[name] not in (None, "")]:
        raise BadCell(f"Say which line the {given[0]} is for.", "line")
    if not cells["end_date"]:
        raise BadCell("Give a line to change, or an end_date for the whole contract.", "end_date")


def _change_line(cells: dict[str, Any], contract: LoadedContract, structures: Named[Structure]) -> ChangeLine:
    if not (line := contract.line(cells["line"])):
        raise BadCell(f"{contract.reference} has no line {cells['line']}.", "line")
    return ChangeLine(
        line_id=line.id,
        pricing_id=structures[cells["pricing"]].id if cells["pricing"] else None,
        tax_codes=list(cells["tax_code"] or ()),
        **{name: cells[name] for name in ("effective_date", "end_date", "quantity", "unit_price", "discount_percent")},
    )


def _content(request: ChangeRequest, lines: Iterable[ChangeLine]) -> object:
    """Equal for requests that ask for the same."""
    changes = Counter((*(getattr(line, name) for name in _COMPARED), *line.tax_codes) for line in lines)
    return request.reason, request.end_date, changes


def _earlier_requests(contract_ids: list[int]) -> dict[int, list[object]]:
    """The content of each, by contract and oldest first."""
    requests = (
        ChangeRequest.objects.filter(contract__in=contract_ids)
        .exclude(status=ChangeRequest.Status.REJECTED)
        .defer("effect")
        .order_by("id")
    )
    lines, found = lines_of_requests(requests), defaultdict(list)
    for request in requests:
        found[request.contract_id].append(_content(request, lines[request.pk]))
    return found
