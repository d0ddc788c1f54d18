from decimal import Decimal

import pytest

from billing.calc.errors import RuleError
from billing.models import Document
from tests.billing import office
from tests.billing.office import (
    active,
    attempt,
    bill,
    change,
    complete,
    credit,
    do,
    document,
    documents,
    entries,
    errors,
    fresh,
    net_billed,
    use,
)

pytestmark = pytest.mark.usefixtures("books")


def convert(number, on, **params):
    do("convert_invoice", on, document(number), **params)


def test_a_discarded_draft_takes_no_number_and_frees_its_period():
    active()
    do("billing", "2026-01-01")
    do("discard_billing_document", "2026-01-01")
    bill("2026-01-02")
    assert documents("status number") == ["discarded ", "complete INV-000001"]
    refused = attempt("discard_billing_document", "2026-01-02", document("INV-000001"))
    assert errors(refused) == [("INV-000001 (C1)", "Only a draft can be discarded, and this is complete.")]


def test_rebilling_waits_for_the_credit_note_to_complete():
    made = active(tax_codes=[office.tax("VAT", 19)])
    bill("2026-01-01")
    convert("INV-000001", "2026-01-05", rebill=True, reason="Wrong address")
    do("billing", "2026-01-05")
    assert documents("type total") == ["invoice 119", "credit_note -119"]
    complete("2026-01-05")
    assert (fresh(made).total_billed, fresh(made).billed_to) == (0, None)
    bill("2026-01-06")
    assert documents("number") == ["INV-000001", "CN-000001", "INV-000002"]
    assert entries()[-1] == "2026-01-01 2026-01-31 100"


def test_an_invoice_is_converted_once_unless_the_note_is_discarded():
    active()
    bill("2026-01-01")
    convert("INV-000001", "2026-01-05")
    assert "already been converted" in errors(attempt("convert_invoice", "2026-01-05", document("INV-000001")))[0][1]
    do("discard_billing_document", "2026-01-05")
    convert("INV-000001", "2026-01-05")
    complete("2026-01-05")
    assert "Only an invoice" in errors(attempt("convert_invoice", "2026-01-05", document("CN-000001")))[0][1]


def test_a_period_credited_in_full_for_good_is_closed():
    made = active()
    bill("2026-01-01")
    convert("INV-000001", "2026-01-05")
    change(made, "2026-01-10", {"line": 1, "effective_date": "2026-01-17", "unit_price": 200})
    bill("2026-02-01")
    assert entries("period_start net") == ["2026-01-01 100", "2026-01-01 -100", "2026-02-01 200"]


def test_only_later_usage_is_billed_for_a_closed_period():
    made = active(billing_type="usage", pricing=office.pricing("tiered", (100, 1), (None, "0.5")))
    use(made, "2026-01-05", 80)
    bill("2026-02-01")
    convert("INV-000001", "2026-02-02")
    use(made, "2026-01-20", 40)
    bill("2026-02-03")
    assert entries("quantity net") == ["80 80", "-80 -80", "40 30"]


def test_a_manual_credit_is_capped_and_never_clawed_back():
    active()
    bill("2026-01-01")
    credit("INV-000001", "2026-01-02", 70)
    with pytest.raises(RuleError, match=r"only 30\.00 is left"):
        credit("INV-000001", "2026-01-02", "30.01")
    with pytest.raises(RuleError, match="at most 2 decimal places"):
        credit("INV-000001", "2026-01-02", "0.001")
    convert("INV-000001", "2026-01-03", rebill=True)
    complete("2026-01-03")
    bill("2026-01-04")
    assert documents("net") == ["100", "-70", "-30", "30"]


def test_a_manual_credit_cannot_exceed_an_invoice_with_a_rebate():
    active("C1", {}, {"unit_price": -40})
    bill("2026-01-01")
    with pytest.raises(RuleError, match=r"Only 60\.00 is left of the invoice"):
        credit("INV-000001", "2026-01-02", 61)


def test_automatic_credits_stop_at_what_is_left():
    made = active()
    bill("2026-01-01")
    credit("INV-000001", "2026-01-02", 70)
    change(made, "2026-01-05", end_date="2026-01-05")
    bill("2026-03-01")
    assert documents("net") == ["100", "-70", "-30"]


def test_a_concession_survives_a_price_change():
    made = active(end_date="2026-01-31")
    bill("2026-01-01")
    credit("INV-000001", "2026-01-02", 70)
    change(made, "2026-01-10", {"line": 1, "effective_date": "2026-01-17", "unit_price": 110})
    bill("2026-01-17")
    assert net_billed() == Decimal("104.84") - 70


def test_a_credit_uses_the_rate_of_the_line_it_reverses():
    made = active(tax_codes=[office.tax("VAT", 20)])
    bill("2026-01-01")
    office.tax("VAT", 25, "2026-01-10")
    change(made, "2026-01-16", {"line": 1, "effective_date": "2026-01-17", "unit_price": 110})
    bill("2026-01-17")
    assert documents("net tax") == ["100 20", "-48.39 -9.68", "53.23 10.65"]


def test_credits_never_return_more_tax_than_was_charged():
    active(unit_price="0.09", tax_codes=[office.tax("VAT", 20)])
    bill("2026-01-01")
    taxes = [credit("INV-000001", "2026-01-02", "0.03").tax for _ in range(3)]
    assert (document("INV-000001").tax, taxes) == (Decimal("0.02"), [Decimal("-0.01"), Decimal("-0.01"), 0])


def test_a_conversion_returns_the_last_cent_of_tax():
    active(unit_price="0.06", tax_codes=[office.tax("VAT", 20)])
    bill("2026-01-01")
    for _ in range(2):
        credit("INV-000001", "2026-01-02", "0.02")
    convert("INV-000001", "2026-01-02")
    assert sum(Document.objects.values_list("total", flat=True)) == 0


def test_a_discarded_automatic_credit_is_due_again():
    made = active(end_date="2026-12-31")
    bill("2026-01-01")
    change(made, "2026-01-10", {"line": 1, "effective_date": "2026-01-17", "unit_price": 110})
    do("discard_billing_document", "2026-01-10")
    bill("2026-01-17")
    assert entries(document__number="INV-000002") == ["2026-01-17 2026-01-31 -48.39", "2026-01-17 2026-01-31 53.23"]
    convert("INV-000002", "2026-01-18", rebill=True)
    complete("2026-01-18")
    bill("2026-01-19")
    assert (documents("net"), net_billed()) == (["100", "-48.39", "4.84", "-4.84", "4.84"], Decimal("104.84"))


def test_ending_where_billing_elsewhere_ended_credits_everything_even_after_a_discard():
    made = active(start_date="2025-01-01", billed_elsewhere_through="2025-12-31")
    bill("2026-02-01")
    change(made, "2026-02-02", end_date="2025-12-31")
    do("discard_billing_document", "2026-02-02")
    bill("2026-02-03")
    assert documents("net", status="complete") == ["200", "-200"]


def test_forgiving_the_old_terms_does_not_forgive_new_ones_that_are_not_billed_yet():
    made = active(billing_term="+12M", unit_price=1200)
    bill("2026-01-01")
    change(made, "2026-02-01", {"line": 1, "effective_date": "2026-02-01", "unit_price": 2400})
    convert("INV-000001", "2026-02-01")
    bill("2026-02-01")
    assert documents("net") == ["1200", "-1098.08", "-101.92", "2196.16"]


def test_added_units_are_billed_before_their_period_can_be_given_away():
    made = active(billing_term="+12M", unit_price=1200)
    bill("2026-01-01")
    change(made, "2026-02-01", {"line": 1, "effective_date": "2026-02-01", "quantity": 2})
    assert "Run Billing before" in errors(attempt("convert_invoice", "2026-02-01", document("INV-000001")))[0][1]
    with pytest.raises(RuleError, match="Run Billing before"):
        credit("INV-000001", "2026-02-01", 1200)
    bill("2026-02-01")
    convert("INV-000001", "2026-02-01")
    bill("2026-02-02")
    assert documents("net") == ["1200", "1098.08", "-1200"]


@pytest.mark.parametrize(("converted", "net"), [([1, 2], 0), ([2, 1], 0), ([2], 51)])
def test_converting_an_invoice_never_charges_back_the_automatic_credit_on_it(converted, net):
    made = active(billing_type="usage", pricing=office.pricing("volume", (100, 1), (None, "0.5")))
    use(made, "2026-01-05", 100)
    bill("2026-02-01")
    use(made, "2026-01-06", 2), use(made, "2026-02-06", 90)
    bill("2026-03-01")
    assert entries("net") == ["100", "-49", "90"]
    for number in converted:
        convert(f"INV-00000{number}", "2026-03-02")
    complete("2026-03-02")
    bill("2026-03-03")
    assert net_billed() == net


def test_billed_to_survives_a_credit_that_is_discarded_after_its_days_were_billed_again():
    made = active(billing_term="+12M", unit_price=365)
    bill("2026-01-01")
    change(made, "2026-03-01", end_date="2026-03-31")
    first_credit = Document.objects.latest("id")
    change(made, "2026-03-02", end_date="2027-12-31")
    do("billing", "2026-03-02")
    do("complete_billing_document", "2026-03-02", Document.objects.latest("id"))
    do("discard_billing_document", "2026-03-02", first_credit)
    bill("2026-03-03")
    assert (fresh(made).total_billed, str(fresh(made).billed_to)) == (365, "2026-12-31")


@pytest.mark.parametrize(("rebill", "kind"), [(True, "rebill"), (False, "concession")])
def test_discarding_a_part_credit_leaves_no_conversion_short(rebill, kind):
    office.active()
    office.bill("2026-01-01")
    invoice = office.document("INV-000001")
    parts = [office.credit(invoice, "2026-01-02", amount) for amount in (30, 5)]
    office.do("convert_invoice", "2026-01-03", invoice, rebill=rebill, reason="Wrong address")
    office.do("discard_billing_document", "2026-01-09", parts[0])
    assert office.documents("net date reason", status="draft")[1:] == ["-95 2026-01-03 Wrong address"]
    assert office.entries("kind")[-1] == kind

    office.do("complete_billing_document", "2026-01-09", office.Document.objects.latest("id"))
    ((_, message),) = office.errors(office.attempt("discard_billing_document", "2026-01-09", parts[1]))
    assert "CN-000001 credits the rest of the invoice" in message
