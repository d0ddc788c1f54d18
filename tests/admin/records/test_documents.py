import pytest

from billing.models import Account, Document
from tests.admin.records.pages import act, rows, said, url
from tests.admin.visitors import send, sign_in, text
from tests.billing import office


@pytest.fixture
def invoice(db):
    line = {"start_date": "2026-01-17", "unit_price": 110, "description": "<b>Plan</b>"}
    office.active("C1", line, tax_codes=[office.tax("VAT", 19)])
    office.bill("2026-01-17")
    return Document.objects.get()


def test_an_invoice_shows_its_working_and_the_buyer_as_issued(clerk, invoice):
    Account.objects.update(name="Renamed")
    page = clerk.get(url(invoice))
    assert rows(page, "lines") == ["<b>Plan</b> 15 of 31 days × 110.00 17 Jan 2026 – 31 Jan 2026 1 19% €53.23"]
    assert "To Account A" in text(page, "lines")
    assert "VAT at 19% of €53.23 €10.11 Total €63.34" in text(page, "lines")


def test_no_one_edits_adds_or_deletes_a_document(administrator, invoice):
    for page in ("change", "edit", "delete"):
        assert "Documents are not edited" in said(administrator.post(url(invoice, page), {"post": "yes", "net": 1}))
    assert administrator.post("/admin/billing/document/add/").status_code == 403
    act(administrator, "document", "delete_selected", invoice, post="yes")
    assert office.documents() == ["invoice 53.23"]


def test_a_part_is_credited_once_however_often_the_form_is_sent(clerk, invoice):
    form, amount = clerk.get(url(invoice, "credit")), f"line_{invoice.lines.get().pk}"
    assert "only 53.23 is left" in text(send(form, reason="Outage", **{amount: "53.24"}))

    note = clerk.get(send(form, reason="Outage", **{amount: "10"}).url)
    assert "Total -€11.90" in text(note)
    assert "credited since this form was opened" in text(send(form, reason="Outage", **{amount: "10"}))
    assert office.documents("type created_by", origin="manual") == ["credit_note clerk"]
    assert "Credited by Draft credit note" in text(clerk.get(url(invoice)))


def test_crediting_needs_its_permission_and_a_complete_invoice(clerk, invoice):
    assert sign_in("viewer").post(url(invoice, "credit")).status_code == 403
    office.do("billing", "2026-02-01")
    assert "Only a complete invoice" in said(clerk.get(url(Document.objects.get(status="draft"), "credit")))
