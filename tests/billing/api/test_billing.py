"""Usage, documents, previews, payments and what needs attention."""

from billing.models import Document, Event, Payment, Usage
from tests.billing import office
from tests.billing.api.client import CONTRACT, LINE, Api, faults, pick
from tests.billing.imports.helpers import exported

USED = {"usage_id": "u1", "contract": "C1", "line": 1, "date": "2026-01-10", "quantity": "4"}
PAID = {"payment_id": "p/1", "date": "2026-01-10", "amount": "40.00", "currency": "EUR", "invoice": "INV-000001"}


def test_usage_is_counted_once_and_taken_all_or_nothing(api):
    office.active(billing_type="usage")
    correction = USED | {"usage_id": "u0", "quantity": "-1"}
    assert api.post("usage", [correction, USED, USED]) == {"created": 2, "unchanged": 1}
    assert api.post("usage", []) == {"created": 0, "unchanged": 0}
    new = USED | {"usage_id": "u2"}
    problem = api.post("usage", [new, new | {"usage_id": "u3", "line": 2}, new | {"contract": "C9"}], 422)
    assert [pick(error, "row field") for error in problem["errors"]] == [[2, "line"], [3, "contract"]]
    assert problem["detail"] == "row 2, line: C1 has no line 2. row 3, contract: There is no contract “C9”."
    assert list(faults(api.post("usage", [new, USED | {"quantity": "5"}], 409))) == ["#/1/usage_id"]
    assert Usage.objects.count() == 2


def test_a_list_may_have_ten_thousand_items_and_a_problem_a_thousand_faults(api):
    office.active(billing_type="usage")
    rows = [USED | {"usage_id": f"u{number}"} for number in range(10_001)]
    assert "10,000 items" in api.post("usage", rows, 413)["detail"]
    assert len(api.post("usage", [row | {"line": 9} for row in rows[:1500]], 422)["errors"]) == 1000
    assert api.post("usage", rows[1:])["created"] == 10_000


def test_a_document_has_the_values_of_the_exports(api):
    office.active("C1", {"quantity": 3, "unit_price": "19.99"}, {"unit_price": -5}, tax_codes=[office.tax("VAT", 19)])
    office.bill("2026-01-01")
    (listed,) = api.all("documents")
    assert listed == api.get(f"documents/{listed['id']}")
    (row,) = exported("documents")
    assert {name: str(listed[name] or "") for name in row} == row
    assert pick(listed, "number net tax total open") == ["INV-000001", "54.97", "10.44", "65.41", "65.41"]
    assert [pick(line, "quantity unit_price net working") for line in listed["lines"]] == [
        ["3", "19.99", "59.97", "3 × 19.99"],
        ["1", "-5.00", "-5.00", office.workings()[1]],
    ]
    assert [pick(tax, "tax_code rate taxable tax") for tax in listed["taxes"]] == [["VAT", "19", "54.97", "10.44"]]
    for key in (listed["id"] + 1, 10**30):
        api.get(f"documents/{key}", 404), api.get(f"documents/{key}/pdf", 404)


def test_documents_are_filtered(api):
    office.account("A", consolidate=True)
    office.contract("C1"), office.contract("C2"), office.contract("C3", buyer="B")
    office.do("activate_contracts", "2026-01-01")
    office.bill("2026-01-01")
    office.do("billing", "2026-02-01")

    def found(**query):
        return sorted(" ".join(pick(each, "account date")) for each in api.all("documents", limit=1, **query))

    assert found(contract="C2") == found(account="A") == ["A 2026-01-01", "A 2026-02-01"]
    assert found(status="draft") == found(date="2026-02-01") == ["A 2026-02-01", "B 2026-02-01"]
    assert found(**{"from": "2026-01-01", "to": "2026-01-31"}, account="B") == ["B 2026-01-01"]
    assert found(**{"from": "2026-01-01"}) == found()
    assert (len(found(number="INV-000002")), found(type="credit_note"), found(contract="C9")) == (1, [], [])


def test_a_range_of_dates_is_listed_by_date(api):
    for reference, day in (("C1", "2026-01-20"), ("C2", "2026-01-05"), ("C3", "2026-01-20"), ("C4", "2026-01-05")):
        office.active(reference)
        office.do("billing", day)
    for limit in (1, 3, 4):
        assert api.all("documents", "contract", limit=limit, to="2026-01-31") == ["C2", "C4", "C1", "C3"]
    for cursor in ("7", "99999999.1"):
        assert list(faults(api.get("documents", 422, to="2026-01-31", cursor=cursor))) == ["cursor"]


def test_a_document_comes_in_each_format_that_it_can_have(api):
    office.active()
    office.bill("2026-01-01")
    path = f"documents/{Document.objects.get().pk}"
    pdf = Api("viewer").send("GET", f"{path}/pdf")
    assert (pdf.content[:4], pdf["Content-Disposition"]) == (b"%PDF", 'attachment; filename="INV-000001.pdf"')
    assert "country" in api.get(f"{path}/xrechnung", 409)["detail"]


def test_the_next_invoice_is_the_one_that_billing_then_drafts(api):
    api.put("contracts/C1", CONTRACT | {"lines": [LINE | {"tax_code": office.tax("VAT", 19)}]})
    viewer, events = Api("viewer"), Event.objects.count()
    assert pick(viewer.get("contracts/C1/next_invoice")["document"], "date net") == ["2026-02-15", "200.00"]
    assert (api.get("contracts/C1")["status"], Event.objects.count(), api.all("documents")) == ("draft", events, [])

    office.do("activate_contracts", "2026-01-01")
    office.bill("2026-02-01")
    expected = viewer.get("contracts/C1/next_invoice")["document"]
    office.do("billing", "2026-03-01")
    assert api.all("documents", status="draft")[0] | {"id": None} == expected


def test_a_preview_passes_over_empty_periods_and_says_what_stops_it(api):
    office.use(office.active("METER", billing_type="usage"), "2026-03-10", 2)
    assert pick(api.get("contracts/METER/next_invoice")["document"], "date net") == ["2026-04-01", "200.00"]
    office.active("IDLE", billing_type="usage")
    assert api.get("contracts/IDLE/next_invoice") == {"document": None}
    office.active("UNTAXED", tax_codes=[office.tax("LATE", 5, valid_from="2030-01-01")])
    assert "LATE" in api.get("contracts/UNTAXED/next_invoice", 409)["detail"]


def test_payments_are_counted_once_and_settle_open_items(api):
    office.active()
    office.bill("2026-01-01")
    assert api.post("payments", [PAID, PAID]) == {"created": 1, "unchanged": 1}
    assert list(faults(api.post("payments", [PAID | {"amount": "41"}], 409))) == ["#/0/payment_id"]
    assert list(faults(api.post("payments", [PAID | {"payment_id": "p2", "amount": "0.001"}], 422))) == ["#/0/amount"]
    assert (Payment.objects.count(), api.all("payments", "payment_id", status="unmatched")) == (1, ["p/1"])
    api.run("match_payments", "2026-01-10")
    assert pick(api.get("payments/p/1"), "status account amount") == ["matched", "A", "40.00"]
    assert [pick(item, "number type total open") for item in api.all("open_items", account="A")] == [
        ["INV-000001", "invoice", "100.00", "60.00"]
    ]


def test_attention_is_paged_across_its_kinds(api):
    office.active("DUE")
    for number in range(3):
        office.contract(f"D{number}")
    expected = exported("attention", "kind record amount")
    assert len(expected) == 4
    for limit in (1, 3, 100):
        assert [",".join(pick(each, "kind record amount")) for each in api.all("attention", limit=limit)] == expected
    assert api.all("attention", "record", kind="not_billed") == ["DUE"]
    assert Api(permissions=["view_document"]).all("attention") == []
    Api(permissions=["view_product"]).get("attention", 403)
    for cursor in ("nothing.1", "not_billed.x", "run_unfinished.x"):
        api.get("attention", 422, cursor=cursor)
