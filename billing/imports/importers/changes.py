"""Changes to active contracts: the rows of a contract make one ready change request."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import date
from typing import Any, NamedTuple

from billing.calc.errors import NothingToChange, RuleError
from billing.changes.proposals import Proposals
from billing.changes.workflow import save_ready
from billing.contracts.loading import LoadedContract
from billing.imports.faults import BadCell
from billing.imports.importers.base import Books, Importer, Record, Row, Structures, line_numbered
from billing.imports.reading import columns, words
from billing.imports.summary import CREATED, UNCHANGED
from billing.models import ChangeLine, ChangeRequest, Contract, ContractLine, Pricing

_OF_A_LINE = ("quantity", "unit_price", "pricing", "discount_percent", "tax_code")
_COMPARED = ("line_id", "effective_date", "end_date", "quantity", "unit_price", "pricing_id", "discount_percent")


class Proposal(NamedTuple):
    row: Row
    contract: LoadedContract
    request: ChangeRequest
    lines: list[ChangeLine]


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
        contracts, structures = Books(records), Structures(records)
        proposals = [proposal for record in records if (proposal := self._proposal(record, contracts, structures))]
        contract_ids = [proposal.contract.id for proposal in proposals]
        judge = Proposals(contract_ids, [line for proposal in proposals for line in proposal.lines], self.today)
        earlier, ready = _earlier_requests(contract_ids), []
        for row, contract, request, lines in proposals:
            try:
                if not self._was_requested(contract, _content(request, lines), earlier[contract.id]):
                    judge.outcome(contract, request.end_date, lines)
                    ready.append((request, lines))
            except NothingToChange:
                self.summary.remark("Contracts that are already as the file asks", [contract.reference])
            except (BadCell, RuleError) as error:
                self.refuse(row, error)
        save_ready(ready, self.actor)
        self.summary.counts.update({CREATED: len(ready), UNCHANGED: len(records) - len(ready)})

    def finish(self) -> None:
        if self.summary.written:
            self.summary.notes.append("The requests are ready. Contracts change when Apply Change Requests runs.")

    def _proposal(self, record: Record, contracts: Books, structures: Structures) -> Proposal | None:
        faults_before, lines = len(self.faults), []
        request = ChangeRequest(reason=self.agreed(record, "reason").get("reason", ""))
        seen: dict[tuple[int, date | None], Row] = {}
        ends: dict[int | None, date] = {}
        for row in record:
            cells = self.defaults | row.cells
            try:
                contract = contracts[cells["contract"]]
                if cells["end_date"] and ends.setdefault(cells["line"], cells["end_date"]) != cells["end_date"]:
                    raise BadCell(f"An earlier row gives the end date {ends[cells['line']]}.", "end_date")
                if not cells["line"]:
                    _check_whole_contract(cells)
                elif (first := seen.setdefault((cells["line"], cells["effective_date"]), row)) is row:
                    lines.append(_change_line(cells, contract, structures))
                elif first.cells != row.cells:
                    raise BadCell(f"Row {first.number} changes this line from the same date. Use one row.", "line")
            except BadCell as error:
                self.refuse(row, error)
        if len(self.faults) > faults_before:
            return None
        request.contract_id, request.end_date = contract.id, ends.get(None)
        return Proposal(record[0], contract, request, lines)

    def _was_requested(
        self, contract: LoadedContract, content: object, earlier: list[tuple[ChangeRequest, object]]
    ) -> bool:
        if earlier and content == earlier[-1][1]:
            return True
        if content in (stored for _, stored in earlier):
            # An old file imported by mistake would undo the later changes, and a repeat on purpose must not be lost.
            fault = (
                f"{contract.reference} had this change before, and others since. To repeat it, give it another reason."
            )
            raise BadCell(fault, "contract")
        for request, _ in earlier:
            if request.status in ChangeRequest.OPEN:
                raise BadCell(f"{request} of {contract.reference} is still open. Apply or reject it first.", "contract")
        return False


def _check_whole_contract(cells: dict[str, Any]) -> None:
    if given := [name for name in _OF_A_LINE if cells[name] not in (None, "")]:
        raise BadCell(f"Say which line the {given[0]} is for.", "line")
    if not cells["end_date"]:
        raise BadCell("Give a line to change, or an end_date for the whole contract.", "end_date")


def _change_line(cells: dict[str, Any], contract: LoadedContract, structures: Structures) -> ChangeLine:
    if not cells["end_date"] and all(cells[name] in (None, "") for name in _OF_A_LINE):
        raise BadCell(f"The row changes nothing. Give an end_date, {', '.join(_OF_A_LINE)}.")
    if cells["unit_price"] is not None and cells["pricing"]:
        raise BadCell("Give a unit_price or a pricing, not both.", "pricing")
    return ChangeLine(
        line_id=line_numbered(contract, cells["line"]).id,
        pricing_id=structures[cells["pricing"]].id if cells["pricing"] else None,
        tax_codes=list(cells["tax_code"] or ()),
        **{name: cells[name] for name in ("effective_date", "end_date", "quantity", "unit_price", "discount_percent")},
    )


def _content(request: ChangeRequest, lines: Iterable[ChangeLine]) -> object:
    """Equal for requests that ask for the same."""
    changes = Counter((*(getattr(line, name) for name in _COMPARED), *line.tax_codes) for line in lines)
    return request.reason, request.end_date, changes


def _earlier_requests(contract_ids: list[int]) -> dict[int, list[tuple[ChangeRequest, object]]]:
    """By contract, oldest first, each with its content."""
    requests = ChangeRequest.objects.filter(contract__in=contract_ids).exclude(status=ChangeRequest.Status.REJECTED)
    lines, found = defaultdict(list), defaultdict(list)
    for line in ChangeLine.objects.filter(request__in=requests):
        lines[line.request_id].append(line)
    for request in requests.defer("effect").order_by("id"):
        found[request.contract_id].append((request, _content(request, lines[request.pk])))
    return found
