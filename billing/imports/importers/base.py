"""What the kinds of import share."""

from collections.abc import Collection, Iterable, Sequence
from datetime import date
from typing import Any, NamedTuple

from django.db.models import Model

from background.actors import Actor
from billing.calc.lines import Line
from billing.calc.pricing import Structure
from billing.catalogue.structures import load_structures
from billing.contracts.loading import LoadedContract, load_contracts
from billing.db.sql import fetch
from billing.imports.faults import BadCell, Faults, quoted
from billing.imports.reading.columns import Column
from billing.imports.summary import Summary
from billing.models import Contract, Pricing


class Row(NamedTuple):
    number: int
    position: int  # among the rows of its record, from 1
    cells: dict[str, Any]  # of the columns that the file has


Record = list[Row]


class Importer:
    """Takes a file's records a batch at a time, in a transaction that is rolled back if it reports a fault."""

    name: str
    noun: str
    tables: Sequence[type[Model]]  # all that it writes to, the main one first
    columns: Sequence[Column]
    key: str  # the column that names a row's record
    locks: type[Model] | None = None  # what the key refers to, if processes lock that too
    row_by_row = False  # each row is a record, though several have one key
    judged_whole = True  # a record with an unreadable row is not looked at further

    def __init__(self, *, given: Collection[str], today: date, actor: Actor, faults: Faults) -> None:
        self.given, self.today, self.actor, self.faults = given, today, actor, faults
        self.defaults = {column.name: column.default for column in self.columns}
        self.summary = Summary(self.noun)

    @classmethod
    def permissions(cls) -> list[str]:
        """What a user needs to import it in the admin."""
        options = cls.tables[0]._meta
        return [f"{options.app_label}.{action}_{options.model_name}" for action in ("add", "change")]

    def take(self, records: list[Record]) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        """Add to the summary what is known only at the end."""

    def refuse(self, row: Row, error: ValueError) -> None:
        self.faults.add(row.number, error.column if isinstance(error, BadCell) else "", str(error))

    def agreed(self, record: Record, *names: str) -> dict[str, Any]:
        """The values of columns that describe the whole record. Its rows may leave them empty, but not differ."""
        agreed = {}
        for name in names:
            if name not in self.given:
                continue
            first, agreed[name] = None, self.defaults[name]
            for row in record:
                if (value := row.cells[name]) is None or value == "":
                    continue
                if not first:
                    first, agreed[name] = row, value
                elif value != agreed[name]:
                    message = f"Row {first.number} gives {quoted(row.cells[self.key])} another {name}. They must agree."
                    self.faults.add(row.number, name, message)
        return agreed


def values_in(records: Iterable[Record], name: str) -> set[Any]:
    """The values of a column, the empty one aside."""
    return {row.cells.get(name) for record in records for row in record} - {None, ""}


def by_reference(model: type[Model], references: Collection[str], columns: str) -> dict[str, tuple[Any, ...]]:
    """These columns, separated by spaces, of the records that have these references."""
    # References hold no line break, and one text is much quicker to send than a list.
    rows = fetch(
        f"SELECT reference, {', '.join(columns.split())} FROM {model._meta.db_table} "
        "WHERE reference = ANY (string_to_array(%s, E'\\n'))",
        "\n".join(references),
    )
    return {row[0]: row[1:] for row in rows}


class Books(dict[str, LoadedContract]):
    """The contracts that records name."""

    def __init__(self, records: Iterable[Record]) -> None:
        found = by_reference(Contract, values_in(records, "contract"), "id")
        super().__init__(
            (contract.reference, contract) for contract in load_contracts(row[0] for row in found.values()).values()
        )

    def __missing__(self, reference: str) -> LoadedContract:
        raise BadCell(f"There is no contract {quoted(reference)}.", "contract")


class Structures(dict[str, Structure]):
    """The pricing structures that records name."""

    def __init__(self, records: Iterable[Record]) -> None:
        found = by_reference(Pricing, values_in(records, "pricing"), "id")
        super().__init__((each.reference, each) for each in load_structures(row[0] for row in found.values()).values())

    def __missing__(self, reference: str) -> Structure:
        raise BadCell(f"There is no pricing {quoted(reference)}. Import it first.", "pricing")


def line_numbered(contract: LoadedContract, number: int) -> Line:
    if number <= len(contract.lines) and contract.lines[number - 1].number == number:
        return contract.lines[number - 1]
    if line := next((line for line in contract.lines if line.number == number), None):
        return line
    raise BadCell(f"{contract.reference} has no line {number}.", "line")
