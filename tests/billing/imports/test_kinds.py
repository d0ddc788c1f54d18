"""Every kind but contracts."""

import pytest

from billing.models import ChangeRequest, Contract, Usage
from tests.billing.imports.helpers import HEADER, counts, exported, faults, load, places
from tests.engine import run

pytestmark = pytest.mark.usefixtures("company")

PRICING = "pricing,currency,model,up_to,unit_price\nT,EUR,Tiered,,0.5\nT,EUR,tiered,100,1\n"
USAGE = "usage_id,contract,line,date,quantity\n"
CHANGES = "contract,line,effective_date,quantity,end_date\n"


@pytest.fixture
def active():
    load("contracts", f"{HEADER},billing_type\nC1,A,EUR,2026-01-01,Plan,100,\nC1,A,EUR,2026-01-01,Calls,2,usage")
    run("activate_contracts")


def test_a_missing_column_keeps_its_field_and_so_does_an_empty_cell_unless_it_is_to_clear():
    full = "account,name,E-mail,country,payment terms,consolidate\n007,Acme,a@example.com,Germany,net 14,Yes"
    columns = "account name email country payment_terms consolidate"
    assert (counts(load("accounts", full)), counts(load("accounts", full))) == ((1, 0, 0), (0, 0, 1))
    assert counts(load("accounts", "account,name\n007,Acme Ltd")) == (0, 1, 0)
    assert exported("accounts", columns) == ["007,Acme Ltd,a@example.com,DE,'+14d,yes"]
    empty = "account,name,payment_terms,consolidate\n007,Acme Ltd,,"
    assert counts(load("accounts", empty)) == (0, 0, 1)
    load("accounts", empty, clear_empty=True)
    assert exported("accounts", columns) == ["007,Acme Ltd,a@example.com,DE,'+30d,no"]


def test_empty_cells_keep_what_companies_products_and_tax_codes_have():
    for kind, header, full, empty in [
        ("companies", "company,name,city,footer", "MAIN,Main,Bonn,Thanks", "MAIN,Main,,"),
        ("products", "product,name,revenue_account", "P,Plan,4400", "P,Plan,"),
        ("tax_codes", "tax_code,rate,valid_from,category,exemption_reason", "E,0,2020-01-01,E,§ 4", "E,0,2020-01-01,,"),
    ]:
        load(kind, f"{header}\n{full}")
        assert counts(load(kind, f"{header}\n{empty}")) == (0, 0, 1)
        assert counts(load(kind, f"{header}\n{empty}", clear_empty=True)) == (0, 1, 0)


def test_an_empty_mandate_is_revoked():
    header = "account,name,iban,mandate,mandate_date\n"
    load("accounts", header + "A,Acme,DE89370400440532013000,M-1,2026-01-01")
    assert "Cleared mandate: 1 (A had “M-1”)" in load("accounts", header + "A,Acme,,,").lines()
    assert exported("accounts", "iban mandate mandate_date") == ["DE89370400440532013000,,"]


def test_the_check_names_the_fields_that_change():
    header = "account,name,email,city\n"
    load("accounts", header + "A,Acme,a@example.com,\nB,Bolt,b@example.com,Bonn")
    summary = load("accounts", header + "A,Acme Ltd,,Ulm\nB,Bolt,,Bonn\nC,New,,Rome", clear_empty=True, dry_run=True)
    assert summary.lines()[:-1] == [
        "Accounts: 1 created, 2 updated, 0 unchanged",
        "Filled in city: 1 (A with “Ulm”)",
        "Cleared email: 2 (A had “a@example.com”, B had “b@example.com”)",
        "Changed name: 1 (A from “Acme” to “Acme Ltd”)",
    ]
    load("contracts", f"{HEADER},billed_to\nC1,A,EUR,2026-01-01,P,10,2026-01-31")
    summary = load("contracts", f"{HEADER},billed_to\nC1,A,EUR,2026-01-01,P,12.5,\nC1,A,EUR,2026-01-01,P,1,")
    assert summary.lines()[1:4] == [
        "Added: 1 (C1 line 2)",
        "Cleared billed_to: 1 (C1 line 1 had “2026-01-31”)",
        "Changed unit_price: 1 (C1 line 1 from “10” to “12.5”)",
    ]


def test_faults_of_accounts():
    content = "account,name,email,payment_terms,consolidate\nA,,nobody,soon,perhaps\nB,B,,,\nB,B,,,\nB,Other,,,"
    assert places("accounts", content) == [
        (2, "name"),
        (2, "email"),
        (2, "payment_terms"),
        (2, "consolidate"),
        (5, "name"),
    ]


def test_tax_rates_are_added_and_corrected_by_date():
    first = "tax_code,rate,valid_from,category,name\nS,19,2020-01-01,,VAT\nZ,0,2020-01-01,,\nE,0,2020-01-01,exempt,"
    assert (counts(load("tax_codes", first)), counts(load("tax_codes", first))) == ((3, 0, 0), (0, 0, 3))
    later = "tax_code,rate,valid_from\nS,20,2020-01-01\nS,21,2027-01-01\nE,0,2020-01-01"
    assert counts(load("tax_codes", later)) == (1, 1, 1)
    assert exported("tax_codes", "tax_code rate category name") == ["E,0,E,", "S,20,S,VAT", "S,21,S,VAT", "Z,0,Z,"]


def test_faults_of_tax_codes():
    content = """
    tax_code,rate,valid_from,category
    A,5,2020-01-01,E
    B,101,2020-01-01,X
    C+D,5,2020-01-01,
    E,5,2020-01-01,
    E,6,2020-01-01,
    e,7,2021-01-01,
    """
    expected = [(2, "category"), (3, "rate"), (3, "category"), (4, "tax_code"), (6, "valid_from"), (7, "tax_code")]
    assert places("tax_codes", content) == expected


def test_pricing_revalues_drafts_and_is_fixed_once_in_use():
    assert (counts(load("pricing", PRICING)), counts(load("pricing", PRICING))) == ((1, 0, 0), (0, 0, 1))
    load("contracts", "contract,account,currency,start_date,product,pricing,quantity\nC1,A,EUR,2026-01-01,P,T,120")
    assert Contract.objects.get().mrr == 110
    dearer = PRICING.replace("100,1", "100,2")
    assert counts(load("pricing", dearer)) == (0, 1, 0)
    assert Contract.objects.get().mrr == 210
    assert places("pricing", PRICING.replace("EUR", "USD")) == [(2, "currency")]
    run("activate_contracts")
    assert counts(load("pricing", dearer)) == (0, 0, 1)
    assert "is in use" in faults("pricing", PRICING)[0].message


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("T,EUR,tiered,10,1,", "exactly one open tier"),
        ("T,EUR,tiered,0,1,\nT,EUR,tiered,,1,", "above zero"),
        ("T,EUR,tiered,10,1,\nT,USD,tiered,,1,", "must agree"),
        ("T,EUR,volume,,1,100", "Only package pricing"),
        ("T,EUR,package,,1,", "needs a package size"),
        ("T,EUR,package,,1,-5", "above zero"),
    ],
)
def test_faults_of_pricing(rows, message):
    assert message in faults("pricing", f"pricing,currency,model,up_to,unit_price,package_size\n{rows}")[0].message


def test_usage_is_counted_once_and_corrected_by_a_negative(active):
    content = USAGE + "u1,C1,2,2026-01-05,50\nu1,C1,2,2026-01-05,50\nu2,C1,2,2026-01-06,-10"
    assert (counts(load("usage", content)), counts(load("usage", content))) == ((2, 0, 1), (0, 0, 3))
    run("billing", "2026-02-01")
    load("usage", USAGE + "late,C1,2,2026-01-31,5")
    run("billing", "2026-02-02")
    assert [line for line in exported("lines", "product net") if "Calls" in line] == ["Calls,80.00", "Calls,10.00"]


def test_faults_of_usage(active):
    load("usage", USAGE + "u1,C1,2,2026-01-05,50")
    rows = "u1,C1,2,2026-01-05,51\nu2,C9,2,2026-01-05,1\nu3,C1,3,2026-01-05,1\nu4,C1,1,2026-01-05,1\n"
    rows += "u5,C1,2,2025-12-31,1\nu6,C1,2,2026-01-05,1\nu6,C1,2,2026-01-06,1"
    expected = [(2, "usage_id"), (3, "contract"), (4, "line"), (5, "line"), (6, "date"), (8, "usage_id")]
    assert places("usage", USAGE + rows) == expected
    assert Usage.objects.count() == 1


def test_the_same_changes_make_one_request_before_and_after_it_is_applied(active):
    content = CHANGES + "C1,1,2026-02-01,3,\nC1,,,,2026-06-30"
    assert (counts(load("changes", content)), counts(load("changes", content))) == ((1, 0, 0), (0, 0, 1))
    assert exported("changes", "line quantity end_date status") == [",,2026-06-30,ready", "1,3,,ready"]
    assert "still open" in faults("changes", CHANGES + "C1,1,2026-02-01,4,")[0].message
    run("apply_change_requests")
    assert exported("contracts", "end_date tcv") == ["2026-06-30,1600.00"]
    assert counts(load("changes", content)) == (0, 0, 1)
    assert counts(load("changes", CHANGES + "C1,1,2026-03-01,3,")) == (0, 0, 1)
    assert ChangeRequest.objects.count() == 1


def test_an_old_changes_file_does_not_undo_a_later_change(active):
    for quantity in (3, 4):
        load("changes", CHANGES + f"C1,1,2026-02-01,{quantity},")
        run("apply_change_requests")
    assert "another reason" in faults("changes", CHANGES + "C1,1,2026-02-01,3,")[0].message
    assert counts(load("changes", "contract,line,effective_date,quantity,reason\nC1,1,2026-02-01,3,Back")) == (1, 0, 0)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("C1,,2026-02-01,3,", "which line"),
        ("C1,1,2026-02-01,,", "changes nothing"),
        ("C1,2,2026-02-01,3,", "billed by usage"),
        ("C1,1,2026-02-01,3,\nC1,1,2026-02-01,4,", "Give both changes together"),
        ("C1,,,,2026-05-31\nC1,,,,2026-06-30", "An earlier row"),
        ("DRAFT,1,2026-02-01,3,", "is a draft"),
    ],
)
def test_faults_of_changes(active, rows, message):
    load("contracts", f"{HEADER}\nDRAFT,A,EUR,2026-01-01,Plan,1")
    assert message in faults("changes", CHANGES + rows)[0].message


def test_a_slip_in_a_products_name_makes_no_second_product(active):
    rows = [f"C1,2026-02-01,{product},1" for product in ("plan", "Plan.", "Ｐｌａｎ", "Extra", "extra")]
    content = "\n".join(["contract,effective_date,product,unit_price", *rows])
    assert places("changes", content) == [(2, "product"), (3, "product"), (4, "product"), (6, "product")]


def test_a_correction_is_not_blamed_for_a_fault_in_what_it_corrects(active):
    assert places("usage", USAGE + "u1,C1,2,2026-01-05,about 50\nu2,C1,2,2026-01-06,-10") == [(2, "quantity")]
