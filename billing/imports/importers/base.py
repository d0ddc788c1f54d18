"""What the kinds of import share."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import date
from typing import IO, Any, NamedTuple, TypeVar

from django.db.models import Model

from background.actors import Actor
from billing.calc.errors import RuleError
from billing.calc.pricing import Structure
from billing.catalogue.structures import structures_named
from billing.db.sql import by_reference
from billing.history.permissions import permission
from billing.imports.faults import BadCell, Faults, quoted
from billing.imports.reading.columns import Column
from billing.imports.reading.header import Table
from billing.imports.reading.options import Options
from billing.imports.reading.tables import open_table
from billing.imports.summary import Summary
from billing.models import Contract
from billing.results import OperationResult, Saved


class Row(NamedTuple):
    number: int
    position: int  # among the rows of its record, from 1
    cells: dict[str, Any]  # of the columns that the file has, less empty ones that are `kept_if_empty`


Record = list[Row]
Found = TypeVar("Found")


class Importer:
    """Turns a file's records into the input of an operation, a batch at a time. Any fault rolls them all back."""

    name: str
    noun: str
    tables: Sequence[type[Model]]  # all that it writes to, the main one first
    columns: Sequence[Column]
    key: str  # the column that names a row's record
    locks: type[Model] | None = None  # what the key refers to, if processes lock that too
    row_by_row = False  # each row is a record, though several have one key
    judged_whole = True  # a record with an unreadable row is not looked at further
    takes_company = False  # whether the option of that name applies
    kept_if_empty: Collection[str] = ()  # columns whose empty cell says nothing, unless the user asks for it to clear

    def __init__(self, *, given: Collection[str], today: date, actor: Actor, faults: Faults) -> None:
        self.given, self.today, self.actor, self.faults = given, today, actor, faults
        self.defaults = {column.name: column.default for column in self.columns}
        self.summary = Summary(self.noun)
        self.refusals: list[BadCell | RuleError] = []  # behind its faults, for a door that tells their kinds apart

    @classmethod
    def permissions(cls) -> list[str]:
        """What a user needs to import it in the admin."""
        return [permission(action, cls.tables[0]) for action in ("add", "change")]

    @classmethod
    def open(cls, file: IO[bytes], options: Options) -> AbstractContextManager[Table]:
        return open_table(file, cls.columns, options, kind=cls.name)

    def take(self, records: list[Record]) -> None:
        raise NotImplementedError

    def look_back(self) -> None:
        """Add to the summary what there is to say of the last batch, while the database checks that."""

    def take_rest(self) -> None:
        """Whatever was kept back until all the other records were in."""

    def finish(self) -> None:
        """Add to the summary what is known only at the end."""

    def refuse(self, row: Row, error: BadCell | RuleError) -> None:
        self.refusals.append(error)
        self.faults.add(
            row.number, error.column if isinstance(error, BadCell) else self.column_of(error.field, row), str(error)
        )

    def column_of(self, field: str, row: Row | None = None) -> str:
        """The column in which the file, or this row of it, gives a model's field."""
        if field in self.defaults:
            return field
        return next((column.name for column in self.columns if column.field.name == field), "")

    def report(self, result: OperationResult[Saved], rows: Sequence[Mapping[Any, Row]]) -> None:
        """Count what an operation did. For each record that it was given, `rows` has the row of each part."""
        self.summary.counts.update(saved.effect for saved in result.done)
        for position, error in result.refused:
            self.refuse(rows[position].get(error.part) or next(iter(rows[position].values())), error)

    def agreed(self, record: Record, *names: str) -> dict[str, Any]:
        """The values of columns that describe the whole record. Its rows may leave them empty, but not differ."""
        agreed: dict[str, Any] = {}
        for name in names:
            first = None
            for row in record:
                if name not in row.cells:
                    continue
                if (value := row.cells[name]) is None or value == "":
                    agreed.setdefault(name, self.defaults[name])
                elif not first:
                    first, agreed[name] = row, value
                elif value != agreed[name]:
                    message = f"Row {first.number} gives {quoted(row.cells[self.key])} another {name}. They must agree."
                    self.faults.add(row.number, name, message)
        return agreed


class WholeFileImporter(Importer):
    """For a file that is not a table."""

    columns = ()

    def take_file(self, file: IO[bytes], options: Options, progress: Callable[[int], None]) -> None:
        raise NotImplementedError


def values_in(records: Iterable[Record], name: str) -> set[Any]:
    """The values of a column, the empty one aside."""
    return {row.cells.get(name) for record in records for row in record} - {None, ""}


class Named(dict[str, Found]):
    """The records that a column names, by reference. Asking for one that does not exist is a fault of the cell."""

    def __init__(self, column: str, found: Mapping[str, Found], advice: str = "") -> None:
        super().__init__(found)
        self._column, self._advice = column, advice

    def __missing__(self, reference: str) -> Found:
        raise BadCell(f"There is no {self._column} {quoted(reference)}. {self._advice}".strip(), self._column)


def contract_ids(records: Iterable[Record]) -> Named[int]:
    found = by_reference(Contract, values_in(records, "contract"), "id")
    return Named("contract", {reference: key for reference, (key,) in found.items()})


def named_structures(records: Iterable[Record]) -> Named[Structure]:
    return Named("pricing", structures_named(values_in(records, "pricing")), "Import it first.")
