"""Finding the row of column names, and matching them with a kind's columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

from billing.imports.faults import BadFile, Fault, quoted
from billing.imports.reading.columns import Column
from billing.imports.reading.words import folded

ROWS_SEARCHED = 50


@dataclass
class Table:
    """The rows below a header, each with its number. A workbook has no delimiter."""

    header_row: int
    header: list[str]
    rows: Iterator[tuple[int, list[str]]]
    read_as: str
    delimiter: str = ""
    notes: list[str] = field(default_factory=list)  # for the summary, and complete once the rows have been read


class ErrorCell(str):
    """What a workbook's cell shows whose type is error, such as #CALC!."""


def column_named(title: str, columns: Sequence[Column]) -> Column | None:
    spellings = (folded(title[:100]), folded(title[:100].replace("%", "percent")))
    return next((column for column in columns if folded(column.name) in spellings), None)


def likeness(cells: Sequence[str], columns: Sequence[Column]) -> int:
    """How many of the columns this row names. The header is the row that names the most."""
    return len({column_named(cell, columns) for cell in cells[:200] if cell} - {None})


def no_header(columns: Sequence[Column]) -> BadFile:
    required = ", ".join(column.name for column in columns if column.required)
    return BadFile.because(
        f"No row of column names was found in the first {ROWS_SEARCHED} rows. "
        f"This kind needs a CSV or xlsx file with the columns {required}."
    )


def locate_columns(table: Table, columns: Sequence[Column], ignored: Sequence[str]) -> dict[Column, int]:
    """The position of each column that the file has, in the kind's own order."""
    positions: dict[Column, int] = {}
    faults = []
    for position, title in enumerate(title.strip() for title in table.header):
        if not title or folded(title) in map(folded, ignored):
            continue
        if not (column := column_named(title, columns)):
            faults.append(Fault(table.header_row, quoted(title), _unknown(title, columns), "ignored_columns"))
        elif positions.setdefault(column, position) != position:
            faults.append(Fault(table.header_row, column.name, "The file has this column twice."))
    missing = [column.name for column in columns if column.required and column not in positions]
    faults += [Fault(table.header_row, name, "This column is required, and missing.") for name in missing]
    if faults:
        raise BadFile(faults)
    return {column: positions[column] for column in columns if column in positions}


def _unknown(title: str, columns: Sequence[Column]) -> str:
    names = [column.name for column in columns]
    close = get_close_matches(title[:100].lower(), names, n=1)
    hint = f"Did you mean {close[0]}?" if close else f"The columns are {', '.join(names)}."
    return f"There is no such column. {hint}"
