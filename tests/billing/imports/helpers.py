import csv
import io
from datetime import date
from textwrap import dedent

import pytest
from openpyxl import Workbook

from billing.exports.writing import export_csv
from billing.imports.faults import BadFile
from billing.imports.importing import import_file
from billing.imports.reading.options import Options

TODAY = date(2026, 3, 15)
HEADER = "contract,account,currency,start_date,product,unit_price"


def load(kind, content, *, dry_run=False, **options):
    if isinstance(content, str):
        content = dedent(content).lstrip("\n").encode()
    return import_file(kind, io.BytesIO(content), today=TODAY, dry_run=dry_run, options=Options(**options))


def counts(summary):
    return tuple(summary.counts[outcome] for outcome in ("created", "updated", "unchanged"))


def faults(kind, content, **options):
    with pytest.raises(BadFile) as refusal:
        load(kind, content, **options)
    return refusal.value.faults


def places(kind, content, **options):
    return [(fault.row, fault.column) for fault in faults(kind, content, **options)]


def exported(kind, columns=None, **limits):
    """Whole rows as dictionaries, or these columns as one text a row."""
    rows = list(csv.DictReader(io.StringIO("".join(export_csv(kind, **limits)))))
    return [",".join(row[name] for name in columns.split()) for row in rows] if columns else rows


def workbook(rows, *, formats=None, edit=None):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    for cell, number_format in (formats or {}).items():
        book.active[cell].number_format = number_format
    if edit:
        edit(book)
    book.save(content := io.BytesIO())
    return content.getvalue()
