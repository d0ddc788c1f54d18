"""Usage: one row a measurement, counted once by its id."""

from typing import Any

from billing.contracts.usage import GivenUsage, record_usage
from billing.db.sql import by_reference
from billing.imports.faults import BadCell
from billing.imports.importers.base import Importer, Record, contract_ids
from billing.imports.reading.columns import Date, Measure, Number, Reference
from billing.imports.reading.dates import MovedDay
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
        Measure("quantity", Usage.quantity, required=True),
    ]

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._corrections: list[Record] = []

    def take(self, records: list[Record]) -> None:
        # Corrections go last, so that what they correct may stand anywhere in the file.
        self._corrections += [record for record in records if record[0].cells["quantity"] < 0]
        self._record([record for record in records if record[0].cells["quantity"] >= 0])

    def take_rest(self) -> None:
        if self._corrections and not self.faults:  # What they correct may be among the faults.
            self._record(self._corrections)

    def _record(self, records: list[Record]) -> None:
        contracts, given, rows = contract_ids(records), [], []
        _keep_recorded_days(records)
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


def _keep_recorded_days(records: list[Record]) -> None:
    """A timestamp that was recorded under its own zone's day, as release 0.1 did it, is still the same measurement."""
    moved = [row.cells for (row,) in records if isinstance(row.cells["date"], MovedDay)]
    recorded = by_reference(Usage, (cells["usage_id"] for cells in moved), "date") if moved else {}
    for cells in moved:
        if recorded.get(cells["usage_id"]) == (cells["date"].written,):
            cells["date"] = cells["date"].written
