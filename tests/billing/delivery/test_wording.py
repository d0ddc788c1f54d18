"""What a PDF says to buyers in other languages, currencies and countries."""

import subprocess
from io import BytesIO

import pytest
import zxingcpp
from PIL import Image

from billing.models import Account, TaxCode
from billing.rendering.pdf import render_pdf
from tests.billing import office
from tests.billing.delivery import desk
from tests.billing.imports.helpers import load

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("de", "Rechnung|17.01.2026 – 31.01.2026|15 von 31 Tagen × 2469,00|1.421,67 €|Frankreich|Seite 1 von 1"),
        ("fr", "Facture|17 janv. 2026|15 sur 31 jours × 2469,00|1 421,67 €|Allemagne|Page 1 sur 1"),
        ("nl", "Factuur|17 jan 2026|15 van 31 dagen × 2469,00|€ 1.421,67|Duitsland|Pagina 1 van 1"),
    ],
)
def test_a_document_keeps_the_language_that_it_was_completed_in(language, expected):
    invoice = desk.invoice(start_date="2026-01-17", unit_price=2469, buyer={"language": language})
    Account.objects.update(language="en")
    text = desk.printed(invoice)
    assert [each for each in expected.split("|") if each not in text] == []


@pytest.mark.parametrize(
    ("reason", "expected"),
    [("Article 196", "RC: Reverse charge. Article 196"), ("VAT reverse charge", "RC: VAT reverse charge")],
)
def test_reverse_charge_is_always_said(reason, expected):
    office.tax("RC", 0, category="AE")
    TaxCode.objects.update(exemption_reason=reason)
    assert expected in desk.printed(desk.invoice(tax_codes=["RC"]))


def test_what_buyers_ask_for_and_the_tax_in_euros_are_printed():
    load("exchange_rates", "date,currency,rate\n2026-01-30,USD,1.25")
    buyer = desk.BUYERS_ROUTING | {"country": "US", "city": "Boston", "region": "MA", "postcode": "02210"}
    buyer["email"] = "a@example.com, b@example.com"
    seller = desk.SELLERS_ROUTING | {"contact": "Accounts team"}
    text = desk.printed(desk.invoice(seller=seller, buyer=buyer, currency="USD", description="\uf0b7 Seats"))
    expected = [*seller.values(), *desk.BUYERS_ROUTING.values(), "Boston, MA 02210", "b@example.com", "• Seats"]
    expected += ["Tax in EUR €15.20", "1 EUR = 1.25 USD (30 Jan 2026)"]
    assert [each for each in expected if each not in text] == []


def scanned(document):
    pdf = render_pdf(desk.content(document))
    page = subprocess.run(["pdftoppm", "-r", "120", "-gray", "-"], input=pdf, capture_output=True, check=True).stdout
    codes = zxingcpp.read_barcodes(Image.open(BytesIO(page)), text_mode=zxingcpp.TextMode.HexECI)
    assert all(bytes.fromhex(code.text).startswith(b"]Q1BCD") for code in codes), "that is, with no ECI mark"
    assert all(code.ec_level == "M" for code in codes)
    return [code.bytes.decode().split("\n") for code in codes]


def test_a_euro_invoice_has_a_payment_code_that_a_scanner_reads():
    invoice = desk.invoice(seller={"name": "Müller GmbH", "iban": "de02 1203 0000 0000 2020 51", "bic": "BYLADEM1001"})
    assert scanned(invoice) == [
        ["BCD", "002", "1", "SCT", "BYLADEM1001", "Müller GmbH", desk.IBAN, "EUR119.00", "", "", "INV-000001"]
    ]
    assert scanned(desk.credit_note(invoice)) == []


@pytest.mark.parametrize(
    "options", [{"currency": "USD"}, {"unit_price": 0}, {"seller": {"iban": "DE02120300000000202052"}}]
)
def test_other_invoices_have_none(options):
    assert scanned(desk.stored_invoice(**options)) == []
