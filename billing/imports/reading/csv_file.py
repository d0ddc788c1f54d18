"""Rows of a text file whose cells are separated by commas, semicolons or tabs."""

import codecs
import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import IO

from billing.imports.faults import BadFile
from billing.imports.reading.columns import Column
from billing.imports.reading.header import ROWS_SEARCHED, Table, likeness, no_header

LONGEST_LINE = 100_000
DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
# In order of preference: nearly any bytes are Windows-1252, but few are UTF-8 by chance.
ENCODINGS = {"utf_16": "UTF-16", "utf_8": "UTF-8", "cp1252": "Windows-1252"}
_SAMPLE_BYTES = 2**16


@contextmanager
def open_csv(file: IO[bytes], columns: Sequence[Column], *, encoding: str) -> Iterator[Table]:
    encoding = encoding or _encoding_of(file)
    with open_lines(file, encoding) as lines:
        yield _table(lines, columns, ENCODINGS.get(encoding, encoding))


@contextmanager
def open_lines(file: IO[bytes], encoding: str) -> Iterator[Iterator[str]]:
    encoding = encoding or _encoding_of(file)
    file.seek(0)
    try:
        text = io.TextIOWrapper(file, encoding)
    except (LookupError, ValueError):
        raise BadFile.because(f"There is no encoding named {encoding}. Try one like utf-8 or cp1251.") from None
    try:
        yield _lines(text, encoding)
    finally:
        text.detach()


def _encoding_of(file: IO[bytes]) -> str:
    sample = _first_bytes_beyond_ascii(file)
    if not sample:
        return "utf_8"
    from charset_normalizer import from_bytes

    fitting = from_bytes(sample, cp_isolation=list(ENCODINGS), threshold=100, preemptive_behaviour=False)
    if not fitting:
        raise BadFile.because("The file is not text in UTF-8, UTF-16 or Windows-1252.", option="encoding")
    return min((match.encoding for match in fitting), key=list(ENCODINGS).index)


def _first_bytes_beyond_ascii(file: IO[bytes]) -> bytes:
    """Only these tell encodings apart, and they may come late. The sample ends on a whole character."""
    while sample := file.read(_SAMPLE_BYTES):
        if sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return sample[:4]
        if not sample.isascii():
            return sample + file.readline(4 * LONGEST_LINE)
    return b""


def _lines(text: IO[str], encoding: str) -> Iterator[str]:
    number = 0
    try:
        while line := text.readline(LONGEST_LINE + 1):
            number += 1
            if len(line) > LONGEST_LINE:
                raise BadFile.because(f"Line {number} is longer than the limit of {LONGEST_LINE:,} characters.")
            yield line if number > 1 else line.removeprefix("\ufeff")
    except UnicodeError:
        name = ENCODINGS.get(encoding, encoding)
        raise BadFile.because(f"The file is not {name} throughout.", option="encoding") from None


def _table(lines: Iterator[str], columns: Sequence[Column], encoding: str) -> Table:
    head = list(islice(lines, ROWS_SEARCHED))
    if not "".join(head).strip():
        raise BadFile.because("The file is empty.")
    candidates = (
        (number, delimiter, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))
        for number, line in enumerate(head, start=1)
        for delimiter in DELIMITERS
    )
    number, delimiter, header = max(candidates, key=lambda candidate: likeness(candidate[2], columns))
    if not likeness(header, columns):
        if "\0" in head[0]:
            raise BadFile.because("The file is not plain text.", option="encoding")
        raise no_header(columns)
    rows = _rows(chain(head[number:], lines), delimiter, after=number)
    return Table(number, header, rows, f"{encoding} text separated by {DELIMITERS[delimiter]}", delimiter)


def _rows(lines: Iterator[str], delimiter: str, *, after: int) -> Iterator[tuple[int, list[str]]]:
    number = after
    try:
        # Strictly, or a stray quote would swallow the rows after it.
        for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True):
            number += 1
            yield number, cells
    except csv.Error as error:
        raise BadFile.because(f"A quoted cell is not closed properly ({error}).", row=number + 1) from None
