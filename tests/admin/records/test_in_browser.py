from playwright.sync_api import expect

from billing.models import ContractLine
from tests.admin.visitors import press
from tests.billing import office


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
