"""What a workbook knows of its cells, beyond their values."""

import zipfile
from datetime import date
from io import BytesIO

import pytest
from openpyxl.utils.datetime import MAC_EPOCH

from tests.billing.imports.helpers import exported, faults, load, workbook

pytestmark = pytest.mark.usefixtures("company")
HEADER = ["contract", "account", "currency", "start_date", "end_date", "product", "unit_price"]


def rewritten(content, *replacements):
    output = BytesIO()
    with zipfile.ZipFile(BytesIO(content)) as source, zipfile.ZipFile(output, "w") as target:
        for name in source.namelist():
            part = source.read(name)
            for old, new in replacements:
                part = part.replace(old, new)
            target.writestr(name, part)
    return output.getvalue()


def test_days_are_counted_from_the_workbooks_own_epoch():
    rows = [
        HEADER,
        ["C1", "A", "EUR", 44561, date(2026, 12, 31), "P", 44561],
        ["C2", "A", "EUR", 20260101, None, "P", 1],
    ]
    load("contracts", workbook(rows, edit=lambda book: setattr(book, "epoch", MAC_EPOCH)))
    assert exported("contract_lines", "start_date end_date unit_price") == [
        "2026-01-01,2026-12-31,44561",
        "2026-01-01,,1",
    ]


@pytest.mark.parametrize("error", ["#CALC!", "#PYTHON!"])
def test_a_cell_whose_type_is_error_is_refused_where_it_is_read(error):
    def mark(book):
        book.active["B2"].data_type = "e"

    [fault] = faults("accounts", workbook([["account", "name"], ["A", error]], edit=mark))
    assert (fault.row, fault.column, fault.message) == (2, "name", f"The cell holds the spreadsheet error {error}.")
    content = workbook([["account", "remark", "name"], ["A", error, "#1 Plumbing!"]], edit=mark)
    load("accounts", content, ignored_columns=["remark"])
    assert exported("accounts", "name") == ["#1 Plumbing!"]


@pytest.mark.parametrize("spelling", [[], [(b'hidden="1"', b"hidden='true'"), (b'<row r="3"', b"<row")]])
def test_what_is_hidden_is_read_and_named(spelling):
    def hide(book):
        for row in (3, 4, 9):
            book.active.row_dimensions[row].hidden = True
        book.active.column_dimensions["B"].hidden = True

    rows = [["account", "name"], *([name, name] for name in "ABCD")]
    summary = load("accounts", rewritten(workbook(rows, edit=hide), *spelling))
    assert exported("accounts", "account") == ["A", "B", "C", "D"]
    assert [note for note in summary.notes if "Hidden" in note] == [
        "Hidden or filtered rows were read too: 2 (rows 3, 4). To leave them out, delete them.",
        "Hidden columns count like any other: “name”.",
    ]
    assert "Hidden" not in str(load("accounts", workbook(rows)).notes)


def test_strict_open_xml_is_named():
    strict = rewritten(
        workbook([["account", "name"], ["A", "Alder"]]),
        (b"schemas.openxmlformats.org/spreadsheetml/2006/main", b"purl.oclc.org/ooxml/spreadsheetml/main"),
        (b"schemas.openxmlformats.org/officeDocument/2006/", b"purl.oclc.org/ooxml/officeDocument/"),
    )
    assert "Strict Open XML" in faults("accounts", strict)[0].message
