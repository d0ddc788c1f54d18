"""Usage: one row a measurement, counted once by its id."""

from billing.calc.errors import RuleError
from billing.calc.money import plain
from billing.contracts.usage import add_usage, check_usage
from billing.imports.faults import BadCell, quoted
from billing.imports.importers.base import Books, Importer, Record, by_reference, line_numbered, values_in
from billing.imports.reading.columns import Date, Number, Reference
from billing.imports.summary import CREATED, UNCHANGED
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

    def take(self, records: list[Record]) -> None:
        contracts, new = Books(records), []
        known = by_reference(Usage, values_in(records, "usage_id"), "line_id date quantity")
        for (row,) in records:
            usage_id, contract, number, day, quantity = row.cells.values()
            try:
                line = line_numbered(contracts[contract], number)
                if usage_id not in known:
                    check_usage(line, day)
                    known[usage_id] = (line.id, day, quantity)
                    new.append((usage_id, contracts[contract], line, day, quantity))
                elif known[usage_id] != (line.id, day, quantity):
                    line_id, first_day, first_quantity = known[usage_id]
                    raise BadCell(
                        f"{quoted(usage_id)} is already recorded, or earlier in this file, as {plain(first_quantity)} "
                        f"on {first_day}{'' if line_id == line.id else ' for another line'}. "
                        "To correct it, add the difference under a new usage_id.",
                        "usage_id",
                    )
            except BadCell as error:
                self.refuse(row, error)
            except RuleError as error:
                self.faults.add(row.number, "date" if line.metered else "line", f"{contract}: {error}")
        add_usage(new)
        self.summary.counts.update({CREATED: len(new), UNCHANGED: len(records) - len(new)})
