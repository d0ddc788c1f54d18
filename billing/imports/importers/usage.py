"""Usage: one row a measurement, counted once by its id."""

from typing import Any

from billing.contracts.usage import GivenUsage, record_usage
from billing.imports.faults import BadCell
from billing.imports.importers.base import Importer, Record, contract_ids
from billing.imports.reading.columns import Date, Number, Reference
from billing.models import Contract, ContractLine, Usage


class UsageRecords(Importer):
    name, noun, key = "usage", "Usage records", "contract"
    tables, locks = [Usage], Contract
    row_by_row = True
    columns = [
        Reference("usage_id", Usage.reference, required=True),
        Reference("contract", Contract.reference, required=True),
        Number("line", ContractLine.number, required=True),
        Date("date", Usage.date, required=True),
        Number("quantity", Usage.quantity, required=True),
    ]

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._corrections: list[Record] = []

    def take(self, records: list[Record]) -> None:
        # Corrections go last, so that what they correct may stand anywhere in the file.
        self._corrections += [record for record in records if record[0].cells["quantity"] < 0]
        self._record([record for record in records if record[0].cells["quantity"] >= 0])

    def take_rest(self) -> None:
        if self._corrections:
            self._record(self._corrections)

    def _record(self, records: list[Record]) -> None:
        contracts, given, rows = contract_ids(records), [], []
        for (row,) in records:
            cells = row.cells
            try:
                contract_id = contracts[cells["contract"]]
            except BadCell as error:
                self.refuse(row, error)
                continue
            given.append(GivenUsage(cells["usage_id"], contract_id, cells["line"], cells["date"], cells["quantity"]))
            rows.append({None: row})
        self.report(record_usage(given, self.actor), rows)
