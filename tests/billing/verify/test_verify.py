"""Each test corrupts the books in one way, behind the database's own guards, and sees `verify` name it."""

import pytest
from django.core.management import CommandError, call_command
from django.db import connection

from tests.billing import office
from tests.billing.office import active, bill, credit, do, faults

FIRST = "(SELECT id FROM billing_document WHERE number = 'INV-000001')"
ENTRY = "line_id period version kind period_start period_end days quantity unit_price net proration product taxes"
ENTRY += " description"
ENTRY = ", ".join(ENTRY.split())

CORRUPTIONS = {
    "the period from 2026-01-01 is billed twice": f"""
        INSERT INTO billing_documentline (document_id, sequence, {ENTRY})
        SELECT document_id, 9, {ENTRY} FROM billing_documentline WHERE document_id = {FIRST}""",
    "Contract C1, line 1: the period from 2026-02-01 is billed 10.00 more than": """
        UPDATE billing_contractline SET unit_price = 90""",
    "the period from 2026-03-01 is billed 100.00 less than": """
        UPDATE billing_contract SET next_billing_date = '2026-04-01'""",
    "the period from 2026-02-01 is billed 100.00 more than": "UPDATE billing_contractline SET end_date = '2026-01-31'",
    "though the contract is a draft": "UPDATE billing_contract SET status = 'draft', next_billing_date = NULL",
    "INV-000001 of A: its lines add up to 100.00, but its net is 101.00": f"""
        UPDATE billing_document SET net = net + 1, total = total + 1 WHERE id = {FIRST}""",
    "INV-000001 of A: its taxes add up to 20.00, but its tax is 21.00": f"""
        UPDATE billing_document SET tax = tax + 1, total = total + 1 WHERE id = {FIRST}""",
    "INV-000001 of A: its tax is not what its lines and their rates give": f"""
        UPDATE billing_document SET tax = tax + 1, total = total + 1 WHERE id = {FIRST};
        UPDATE billing_documenttax SET tax = tax + 1 WHERE document_id = {FIRST}""",
    "INV-000001 of A: its tax breakdown does not add up": f"""
        UPDATE billing_linetax SET tax = tax + 0.01 WHERE document_id = {FIRST}""",
    "INV-000001 of A: more is credited than was billed": """
        UPDATE billing_documentline SET net = -100.01 WHERE kind = 'concession'""",
    "more is credited than was billed for Plan": "UPDATE billing_linetax SET tax = -20.01 WHERE tax < 0",
    "Series INV-{number:06} of MAIN: number 1 is missing": f"DELETE FROM billing_document WHERE id = {FIRST}",
    "numbers 3 to 4 are missing": "UPDATE billing_numberseries SET issued = 4 WHERE type = 'invoice'",
    "number 2 is repeated": f"DROP INDEX serial_unique; UPDATE billing_document SET serial = 2 WHERE id = {FIRST}",
    "The number INV-000002 is repeated": f"""
        DROP INDEX number_unique; UPDATE billing_document SET number = 'INV-000002' WHERE id = {FIRST}""",
    "INV-000007 of A: its series gives it the number INV-000001": f"""
        UPDATE billing_document SET number = 'INV-000007' WHERE id = {FIRST}""",
    "Contract C1: total billed is 1.00, but documents say 190.00": "UPDATE billing_contract SET total_billed = 1",
    "Contract C1: billed to is 2026-12-31": "UPDATE billing_contract SET billed_to = '2026-12-31'",
    "Contract C1: its MRR is 7, but its lines give 100": "UPDATE billing_contract SET mrr = 7",
    "Contract C1: its TCV is 7, but its lines give empty": "UPDATE billing_contract SET tcv = 7",
    "line 1: its schedules are not": "DELETE FROM billing_schedule WHERE period_start = '2026-05-01'",
    "schedules are not what its terms give": "UPDATE billing_schedule SET amount = 99",
    "2 records were selected, but 1": "UPDATE background_run SET selected = 2 WHERE process = 'activate_contracts'",
    "1 records failed, but its log names 0": """
        UPDATE background_run SET succeeded = 0, failed = 1 WHERE process = 'activate_contracts'""",
}


def corrupt(sql):
    with connection.cursor() as cursor:
        cursor.execute(f"SET CONSTRAINTS ALL IMMEDIATE; SET LOCAL session_replication_role = replica; {sql}")


@pytest.fixture
def two_months(db):
    active(tax_codes=[office.tax("VAT", 20)])
    bill("2026-01-01")
    credit("INV-000001", "2026-01-02", 10)
    bill("2026-02-01")
    do("tax_breakdown_creation", "2026-02-01")
    assert faults() == []


@pytest.mark.parametrize("fault", CORRUPTIONS)
def test_verify_names(two_months, fault):
    corrupt(CORRUPTIONS[fault])
    assert fault in "\n".join(faults())


def test_the_command_exits_1_on_a_fault(two_months, capsys):
    call_command("verify")
    assert (
        capsys.readouterr().out
        == "Needs attention: 4 (due to be billed: 1; documents not sent: 3).\nThe books are in order.\n"
    )
    corrupt("UPDATE billing_contract SET total_billed = 1")
    with pytest.raises(CommandError) as failure:
        call_command("verify")
    assert (failure.value.returncode, capsys.readouterr().out[:12]) == (1, "Contract C1:")


def test_a_held_line_is_still_audited(two_months):
    corrupt("UPDATE billing_contractline SET held = true, unit_price = 90")
    assert faults()[0] == "Contract C1, line 1: the period from 2026-02-01 is billed 10.00 more than the contract says."
