from tests.billing import office
from tests.billing.api.client import pick
from tests.billing.closing.desk import invoice, revenue


def test_a_run_closes_one_companys_month_which_then_takes_no_document(api):
    office.active(unit_price=365, billing_term="+12M"), office.active("C2", seller="OTHER")
    invoice("2026-01-01")
    early = api.post("runs", {"process": "close_month", "date": "2026-02-01"}, 422)
    assert "February 2026 has not ended" in early["detail"]
    run = api.run("close_month", "2026-01-31", selection={"company": ["MAIN"]})
    assert pick(run, "status succeeded") == ["completed", 1]
    assert run["totals"]["deferred"] == {"EUR": "334.00"}
    assert revenue("company recognised") == ["MAIN 31"]
    late = {"process": "convert_invoice", "date": "2026-01-31", "selection": {"all": True}}
    assert "January 2026 is closed for MAIN" in api.post("runs", late, 422)["detail"]
