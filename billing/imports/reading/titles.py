"""Matching the titles in a file's header with a kind's columns."""

from collections.abc import Sequence
from difflib import get_close_matches

from billing.imports.faults import BadFile, Fault, quoted
from billing.imports.reading.columns import Column
from billing.imports.reading.options import Options
from billing.imports.reading.words import folded

MOST_COLUMNS = 200
_MOST_REPORTED_SINGLY = 3


def title_of(cell: str) -> str:
    """On one line, as a user would type it."""
    return " ".join("".join(each if each.isprintable() else " " for each in cell[:100]).split())


def column_named(title: str, columns: Sequence[Column]) -> Column | None:
    spellings = (folded(title[:100]), folded(title[:100].replace("%", "percent")))
    return next((column for column in columns if folded(column.name) in spellings), None)


def positions_of(title: str, header: Sequence[str]) -> list[int]:
    """As it is written or, failing that, in any case and spacing. So “Tax” is not “Tax %” in a file with both."""
    titles, title = list(map(title_of, header)), title_of(title)
    exact = [position for position, each in enumerate(titles) if each == title]
    return exact or [position for position, each in enumerate(titles) if folded(each) == folded(title) != ""]


class Titles:
    """A title stands for the column that the user gives it or, if they say nothing, for the one of its name."""

    def __init__(self, columns: Sequence[Column], options: Options) -> None:
        self.columns, self._options = columns, options
        self._given: dict[Column, str] = {}
        for name, title in options.titles.items():
            if not (column := column_named(name, columns)):
                raise BadFile.because(f"{quoted(title)} cannot be read as {quoted(name)}. {self._unknown(name)}")
            self._given[column] = title
        self._by_name = [column for column in columns if column not in self._given]

    def likeness(self, cells: Sequence[str]) -> int:
        """How many of the columns this row names."""
        return len(self.places(cells[:MOST_COLUMNS]))

    def places(self, header: Sequence[str]) -> dict[Column, list[int]]:
        """Where the header has each column, in the kind's own order."""
        found = {column: positions_of(title, header) for column, title in self._given.items()}
        spoken_for = {position for positions in found.values() for position in positions} | self._ignored(header)
        for position, title in enumerate(header):
            if title and position not in spoken_for and (column := column_named(title, self._by_name)):
                found.setdefault(column, []).append(position)
        return {column: found[column] for column in self.columns if found.get(column)}

    def locate(self, header: Sequence[str], row: int) -> dict[Column, int]:
        """The same, for a header that can be imported."""
        if not (places := self.places(header)):
            required = ", ".join(column.name for column in self.columns if column.required)
            message = "No row of column names was found near the top. This kind needs a CSV or xlsx file with"
            raise BadFile.because(f"{message} the columns {required}.", option="titles")
        faults = [] if self._options.ignore_other_columns else self._faults_of(self._others(header), row)
        for column in self.columns:
            if len(places.get(column, ())) > 1:
                faults.append(Fault(row, column.name, "The file has this column twice."))
            elif column in self._given and column not in places:
                faults.append(Fault(row, column.name, "The file has no column of this title."))
            elif column.required and column not in places:
                faults.append(Fault(row, column.name, "This column is required, and missing.", "titles"))
        if faults:
            raise BadFile(faults)
        return {column: position for column, (position,) in places.items()}

    def notes(self, header: Sequence[str]) -> list[str]:
        """What was left out. A misspelt quantity would bill 1, so a title close to an unread column is named."""
        others, places = self._others(header), self.places(header)
        left_out = [*others, *(title_of(header[position]) for position in sorted(self._ignored(header)))]
        unread = [column for column in self.columns if column not in places]
        alike = (f"{quoted(title)} looks like {name}." for title in others if (name := _closest(title, unread)))
        return [" ".join([f"Columns left out: {', '.join(left_out)}.", *alike])] if left_out else []

    def _ignored(self, header: Sequence[str]) -> set[int]:
        return {position for title in self._options.ignored_columns for position in positions_of(title, header)}

    def _others(self, header: Sequence[str]) -> list[str]:
        known = self._ignored(header).union(*self.places(header).values())
        return [title for position, cell in enumerate(header) if position not in known and (title := title_of(cell))]

    def _faults_of(self, others: list[str], row: int) -> list[Fault]:
        if len(others) <= _MOST_REPORTED_SINGLY:
            return [Fault(row, quoted(title), self._unknown(title), "ignored_columns") for title in others]
        message = f"There are no such columns: {', '.join(map(quoted, others[:MOST_COLUMNS]))}. {self._listed()}"
        return [Fault(row, "", message, "ignored_columns")]

    def _unknown(self, title: str) -> str:
        if (column := column_named(title, self.columns)) in self._given:
            return f"{quoted(self._given[column])} is read as this column."
        close = _closest(title, self.columns)
        return f"There is no such column. {f'Did you mean {close}?' if close else self._listed()}"

    def _listed(self) -> str:
        return f"The columns are {', '.join(column.name for column in self.columns)}."


def _closest(title: str, columns: Sequence[Column]) -> str:
    return "".join(get_close_matches(title[:100].lower(), [column.name for column in columns], n=1, cutoff=0.7))
