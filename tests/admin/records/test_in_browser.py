from playwright.sync_api import expect

from background.models import Run
from billing.models import ContractLine, Document
from tests.admin.records.pages import url
from tests.admin.visitors import press, run_page
from tests.billing import office

BOXES = ".bl-card, .tr-scroll, .bl-entry-amount, .bl-facts dd, #changelist-form .simplebar-content-wrapper"
# Those that are wider than their room, and figures that take a second line.
CUT_OFF = """boxes => boxes
    .filter(box => box.scrollWidth > box.clientWidth + 1 || (box.tagName == "DD" && box.clientHeight > 36))
    .map(box => box.innerText)"""


def test_a_contract_of_two_lines_is_typed_in(page):
    def pick(field, typed, offered):
        page.click(f"#id_{field} + .select2")
        page.keyboard.type(typed)
        page.locator(".select2-results__option--highlighted").get_by_text(offered, exact=True).click()

    office.company(), office.account(), office.product("Hosting"), office.product("Support"), office.tax("VAT", 19)
    page.goto("/admin/billing/contract/add/")
    page.get_by_label("Reference").fill("C1")
    page.get_by_label("Currency").fill("EUR")
    pick("account", "acc", "Account A (A)")
    pick("lines-0-product", "host", "Hosting")
    pick("lines-0-billing_term", "1st", "Monthly, on the 1st")
    pick("lines-0-tax_codes", "v", "VAT")
    page.fill("#id_lines-0-unit_price", "28")
    press(page, "Add a line")
    pick("lines-1-product", "sup", "Support")
    pick("lines-1-billing_term", "+2M", "+2M")
    page.fill("#id_lines-1-unit_price", "5")
    press(page, "Save")

    expect(page.locator("#schedule tbody tr").first).to_contain_text("€14.00")
    lines = ContractLine.objects.order_by("number").values_list("number", "product__name", "billing_term", "tax_codes")
    assert list(lines) == [(1, "Hosting", "MB", ["VAT"]), (2, "Support", "+2M", ["VAT"])]


def test_large_amounts_stay_whole_and_in_sight_on_a_laptop(page):
    contract = office.active("C1", quantity=1200, unit_price="98765432.10", tax_codes=[office.tax("VAT", 19)])
    office.bill("2026-02-01")
    office.change(contract, "2026-02-10", {"line": 1, "quantity": 1100})
    office.do("tax_breakdown_creation", "2026-02-10")
    page.set_viewport_size({"width": 1280, "height": 800})
    pages = [url(contract), url(Document.objects.latest("id")), run_page(Run.objects.get(process="billing"))]
    for address in ("/admin/", "/admin/billing/contract/", *pages):
        page.goto(address)
        assert (address, page.locator(BOXES).evaluate_all(CUT_OFF)) == (address, [])
