"""Files as people save them."""

import io
import zipfile
from datetime import date, datetime

import pytest

from billing.imports.reading import tables, xlsx_file
from billing.models import Account, Contract
from tests.billing.imports.helpers import HEADER, exported, faults, load, places, workbook

pytestmark = pytest.mark.usefixtures("company")

COLUMNS = "contract account start_date product quantity unit_price billing_term tax_code"
EXPECTED = ["007,Åkesson,2026-01-31,Café,2.5,1234.5,'+3M,20%", "008,1001,2026-03-04,Café,1200,-0.125,'+1M,7.5%"]
CLEAN = """\
contract,account,currency,start_date,product,quantity,unit_price,billing_term,tax_rate
007,Åkesson,EUR,2026-01-31,Café,2.5,1234.50,+3M,20
008,1001,EUR,2026-03-04,Café,1200,-0.125,+1M,7.5
"""
GERMAN = """\
Verträge, Stand "Januar;;;;;;;;
;;;;;;;;
Contract;ACCOUNT;Currency ;Start Date;Product;Quantity;Unit price;Billing-Term;Tax rate (%)
007;Åkesson;eur;31.01.2026;Café;2,5;1.234,50 €;Quarterly;20%
;;;;;;;;
008;1001;EUR;04.03.2026;Café;1.200;-0,125 €;monthly;7,5%
"""
AMERICAN = """\
contract, account, currency, start_date, product, quantity, unit_price, billing_term, tax_rate,
007, Åkesson, EUR, 1/31/26, Cafe\u0301, 2.5, "1,234.50", 3 months, 20,
008, 1001, EUR, 3/4/26, Café\xa0, "1,200", (0.125), , 7.5,"""
SHEET = [
    ["Contracts"],
    [],
    CLEAN.splitlines()[0].split(","),
    [7, "Åkesson", "EUR", date(2026, 1, 31), "Café", 2.5, 1234.5, "+3M", 0.2],
    ["008", 1001.0, "EUR", datetime(2026, 3, 4, 9, 30), "Café", 1200, -0.125, None, 7.5],
]


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(CLEAN.encode(), id="clean"),
        pytest.param(CLEAN.replace("\n", "\r\n").encode("utf-8-sig"), id="bom"),
        pytest.param(CLEAN.replace("\n", "\r").encode("cp1252"), id="windows-1252"),
        pytest.param(CLEAN.replace(",", "\t").encode("utf-16"), id="utf-16"),
        pytest.param(("\ufeff" + CLEAN).encode("utf-16-be"), id="utf-16-be"),
        pytest.param(("sep=;\n" + CLEAN.replace(",", ";")).encode(), id="sep-line"),
        pytest.param(GERMAN.encode("cp1252"), id="german"),
        pytest.param(AMERICAN.encode(), id="american"),
        pytest.param(workbook(SHEET, formats={"A4": "000", "I4": "0%", "I5": '0.0"%"'}), id="xlsx"),
    ],
)
def test_every_form_gives_the_same_result(content):
    load("contracts", content)
    assert exported("contract_lines", COLUMNS) == EXPECTED


@pytest.mark.parametrize("name", ["Åke", "€ „ä“ ½", "株式会社", "Ромашка", "👨‍🔬 ✅ ℃ №§±¶"])
def test_short_and_odd_text_is_not_mistaken_for_another_encoding(name):
    for encoding in ("utf-8", "utf-16", "cp1252"):
        if "?" not in name.encode(encoding, "replace").decode(encoding):
            load("accounts", f"account,name\n{encoding},{name}\n".encode(encoding))
    assert set(exported("accounts", "name")) == {name}


def test_the_first_accent_may_come_late():
    load("accounts", ("account,name\n" + " \n" * 40_000 + "A,Müller\n").encode("cp1252"))
    assert exported("accounts", "name") == ["Müller"]


@pytest.mark.parametrize(
    ("encoding", "name"),
    [("cp1251", "Ромашка,Москва"), ("shift_jis", "株式会社さくら,東京"), ("euc_kr", "삼성전자,서울")],
)
def test_text_in_another_script_is_not_read_as_windows_1252_however_rare_it_is(encoding, name):
    plain = "".join(f"K{number},Plain Name,Town\n" for number in range(900))
    for rows in (f"A,{name}\n", f"{plain}A,{name}\n{plain}"):
        assert faults("accounts", f"account,name,city\n{rows}".encode(encoding))[0].option == "encoding"


def test_windows_1250_is_given_away_by_the_words_in_the_summary():
    alike = "".join(f"{letter},Name {letter}x\n" for letter in "äöüéáíó")
    content = f"account,name\n{alike}C,Dvořák a syn\n".encode("cp1250")
    assert "as they were read: “Dvoøák”, " in load("accounts", content, dry_run=True).lines()[-1]
    assert "as they were read" not in load("accounts", content, encoding="cp1250").lines()[-1]
    assert exported("accounts", "name")[-1] == "Dvořák a syn"


def test_another_encoding_can_be_named():
    content = "account,name\nA,Ромашка\n".encode("cp1251")
    assert "not utf-8 throughout" in faults("accounts", content, encoding="utf-8")[0].message
    assert "no encoding named" in faults("accounts", content, encoding="rot13")[0].message
    load("accounts", content, encoding="cp1251")
    assert exported("accounts", "name") == ["Ромашка"]


def test_an_ambiguous_column_is_refused_once_and_an_option_settles_it():
    content = f'{HEADER}\nC1,A,EUR,03/04/2026,P,"1,234"\nC2,A,EUR,05/04/2026,P,"2,345"\n'
    day, price = faults("contracts", content)
    assert (day.row, day.column, price.row, price.column) == (2, "start_date", 2, "unit_price")
    assert "--date-order dmy" in str(day)
    assert "--decimal comma" in str(price)
    load("contracts", content, decimal="comma", date_order="mdy")
    assert exported("contract_lines", "start_date unit_price") == ["2026-03-04,1.234", "2026-05-04,2.345"]


def test_a_dot_is_decimal_among_commas_and_needs_settling_among_semicolons():
    semicolons = f"{HEADER},quantity\nC2,A,EUR,2026-01-01,P,1.250,".replace(",", ";")
    assert places("contracts", semicolons + "2") == [(2, "unit_price")]
    load("contracts", f"{HEADER}\nC1,A,EUR,2026-01-01,P,1.250")
    load("contracts", semicolons + "2,5")
    load("contracts", f'{HEADER}\nC3,A,EUR,2026-01-01,P,1.250\nC3,A,EUR,2026-01-01,P,"2,5"')
    assert exported("contract_lines", "unit_price") == ["1.25", "1250", "1250", "2.5"]


def test_a_column_keeps_to_one_form():
    content = f'{HEADER}\nC1,A,EUR,31/01/2026,P,1.5\nC2,A,EUR,01/31/2026,P,"1,5"'
    assert places("contracts", content) == [(3, "start_date"), (3, "unit_price")]
    assert places("contracts", content, date_order="mdy")[0] == (2, "start_date")


def test_an_unknown_column_is_never_dropped_unasked():
    content = f"{HEADER},quantitiy\nC1,A,EUR,2026-01-01,P,10,5"
    assert "Did you mean quantity?" in faults("contracts", content)[0].message
    assert "Columns left out: quantitiy." in load("contracts", content, ignored_columns=["Quantitiy"]).lines()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n1,2", "No row of column names"),
        ("account\nA", "required, and missing"),
        ("account,name,Name\nA,B,C", "twice"),
        ("account,name\nA,Smith, Jones", "this row has 3"),
        ("account,name,payment_terms\nA,B", "this row has 2"),
        ("account,name,\nA,B,C", "a column with no name"),
        ('account,name\nA,"B\nC,D', "not closed"),
        ("account,name\nA,B\0C", "control character"),
        ("account,name\nA,#REF!", "spreadsheet error"),
        ("account,name\n1.23457E+11,B", "a spreadsheet has rounded"),
        ("account,name\nA," + "x" * 201, "at most 200 characters"),
        ("account,name\nA," + "x" * 200_000, "longer than the limit"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "xls workbook"),
        (workbook([["account", "name"]])[:-40], "not a readable xlsx"),
        (workbook([["account", "name", "consolidate"], ["A", "B", "=1=1"]]), "no saved result"),
        (workbook([["account", "name"], ["A", "#N/A"]]), "spreadsheet error"),
        (workbook([["account", "name"], [1234567890123456789, "B"]]), "a spreadsheet has rounded"),
        (workbook([["account", "name"], ["A", "B"]], edit=lambda book: book.active.merge_cells("B2:B3")), "merged"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_is_refused_with_its_cause(content, message):
    assert message in faults("accounts", content)[0].message
    assert not Account.objects.exists()


def test_numbers_in_a_workbook_are_never_ambiguous_or_noisy():
    rows = [
        [*HEADER.split(","), "quantity", "discount_percent"],
        ["C", "A", "EUR", "2026-01-01", "P", 1.125, 0.1 * 3, 0.07],
    ]
    assert places("contracts", workbook(rows, formats={"G2": "0%"})) == [(2, "quantity")]
    load("contracts", workbook(rows, formats={"H2": "0.00%", "J2": "0.00"}))
    assert exported("contract_lines", "unit_price quantity discount_percent") == ["1.125,0.3,7"]


def test_the_sheet_is_found_by_its_columns_or_chosen():
    def add(*titles):
        def edit(book):
            for title in titles:
                sheet = book.create_sheet(title)
                sheet.append(["account", "name"])
                sheet.append([title, title])

        return workbook([["Read me"]], edit=edit)

    assert "--sheet" in str(faults("accounts", add("North", "South"))[0])
    assert "no sheet" in faults("accounts", add("North"), sheet="West")[0].message
    load("accounts", add("North"))
    load("accounts", add("North", "South"), sheet="south")
    load("accounts", add("Old", "Accounts"))
    assert exported("accounts", "account") == ["North", "South", "Accounts"]


def test_sizes_past_the_limits_are_refused(monkeypatch):
    packed = io.BytesIO(workbook([["account", "name"]]))
    with zipfile.ZipFile(packed, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet2.xml", bytes(2**21))
    monkeypatch.setattr(xlsx_file, "LARGEST_UNPACKED", 2**20)
    assert "limit of 1 MB" in faults("accounts", packed.getvalue())[0].message
    monkeypatch.setattr(tables, "LARGEST_FILE", 100)
    assert "larger than the limit" in faults("contracts", CLEAN)[0].message
    assert not Contract.objects.exists()
