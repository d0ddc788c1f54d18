import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from background.actors import Actor
from billing.admin.common import lists, search
from billing.history.trail import Fact, record
from billing.models import Account, Contract, Document
from tests.admin.records.pages import listed, url
from tests.admin.visitors import find, text
from tests.billing import office


@pytest.fixture(params=["short", "long"])
def any_length(request, monkeypatch):
    """Short and long results take different paths to the same records."""
    if request.param == "long":
        monkeypatch.setattr(lists, "MOST_SORTED", 0)


@pytest.fixture
def business(db):
    office.account("ACME", name="Acme Rocket Works", email="pay@rockets.example", consolidate=True)
    office.account("OB", name="O'Brien & 100% Sons")
    office.active("C-1", {"end_date": "2026-02-28"}, buyer="ACME")
    office.active("C-10", buyer="ACME")
    office.active("D-1", {"billing_term": "YB"}, buyer="OB", currency="USD")
    office.contract("E-1", buyer="OB")
    runs = office.do("billing", "2026-01-01"), office.do("complete_billing_document", "2026-01-01")
    record(
        Actor("command", "root", run_id=runs[0].pk),
        [Fact("contract", "edited", key := Contract.objects.get(reference="D-1").pk, "D-1", contract_id=key)] * 2,
    )
    return runs


def test_filters_and_links_find_their_records(clerk, business, any_length):
    billed, completed = business
    invoices, c1 = ["INV-000001", "INV-000002"], Contract.objects.get(reference="C-1")
    consolidated = Document.objects.get(contract=None).number
    for model, query, expected in [
        ("contract", {"due": 1}, ["C-1", "C-10"]),
        ("contract", {"ending": 30}, ["C-1"]),
        ("contract", {"status__exact": "draft"}, ["E-1"]),
        ("contract", {"currency": "usd", "company": c1.company_id}, ["D-1"]),
        ("contract", {"account": c1.account_id}, ["C-1", "C-10"]),
        ("contract", {"events__run_id": billed.pk}, ["D-1"]),
        ("document", {"currency": "eur", "company": c1.company_id}, [consolidated]),
        ("document", {"created_run": billed.pk}, invoices),
        ("document", {"closed_run": completed.pk}, invoices),
        ("document", {"closed_run": billed.pk}, []),
        ("document", {"contract": c1.pk}, [consolidated]),
        ("document", {"date_from": "2026-01-01", "date_to": "", "currency": ""}, invoices),
        ("document", {"date_from": "2026-01-02"}, []),
        ("changerequest", {"created_run": billed.pk}, []),
    ]:
        assert sorted(listed(clerk, model, **query)) == expected, query


def test_searches_find_references_numbers_and_accounts(clerk, business):
    consolidated = Document.objects.get(contract=None).number
    for model, term, expected in [
        ("contract", "c-1", ["C-1", "C-10"]),
        ("contract", "rocket wo", ["C-1", "C-10"]),
        ("contract", "o'brien & 100%", ["D-1", "E-1"]),
        ("contract", "%", []),
        ("contract", "\\ ':* !(", []),
        ("account", "pay@rockets.example", ["Acme Rocket Works"]),
        ("document", "inv-000002", ["INV-000002"]),
        ("document", "2", ["INV-000002"]),
        ("document", "C-10", [consolidated]),
        ("document", "9" * 30, []),
    ]:
        assert sorted(listed(clerk, model, q=term)) == expected, term


def test_a_search_never_passes_some_matches_off_as_all(clerk, business, monkeypatch):
    monkeypatch.setattr(search, "MOST_MATCHES", 1)
    Account.objects.filter(reference="OB").update(name="Acme Two")
    assert "accounts match, so they were left out" in text(clerk.get("/admin/billing/contract/", {"q": "Acm"}))
    assert listed(clerk, "contract", q="Acm") == []
    assert listed(clerk, "document", q="c-1") == [Document.objects.get(contract=None).number]
    assert listed(clerk, "contract", q="C-") == ["C-1", "C-10"]
    assert listed(clerk, "account", q="Acm") == ["Acme Rocket Works", "Acme Two"]


def test_applying_one_more_filter_keeps_those_already_chosen(clerk, business):
    chosen = {"account": str(Account.objects.get(reference="ACME").pk), "due": "1", "status__exact": "active"}
    (form,) = find(clerk.get("/admin/billing/contract/", chosen), "//form[@id='filter-form']")
    assert {name: value for name, value in form.form_values() if value} == chosen


def test_a_short_list_is_sorted_and_paged(clerk, business, monkeypatch):
    monkeypatch.setattr(lists.BigListAdmin, "list_per_page", 3)
    assert listed(clerk, "contract", o="1") == ["C-1", "C-10", "D-1"]
    assert listed(clerk, "contract", o="1", p=2) == ["E-1"]


@pytest.mark.parametrize("query", ["contract/?ending=x", "document/?created_run=1", "pricing/?colour=red"])
def test_a_filter_that_cannot_be_applied_is_named(clerk, query):
    page = clerk.get(f"/admin/billing/{query}", follow=True)
    assert f"“{query.partition('?')[2]}” cannot be applied" in text(page)


def test_a_date_filter_reads_dates_as_files_do_and_otherwise_keeps_nothing_and_says_why(clerk, business):
    assert len(listed(clerk, "document", date_from="31.12.2025", date_to="1 Jan 2026")) == 2
    for dates, message in [
        ({"date_from": "soon"}, "“soon” is not a date"),
        ({"date_to": "2026-02-30"}, "“2026-02-30” is not a date"),
        ({"date_to": "03/04/2026"}, "either of two days"),
        ({"date_from": "2026-01-02", "date_to": "2026-01-01"}, "is after the last"),
    ]:
        assert listed(clerk, "document", **dates) == []
        for model in ("document", "payment", "usage"):
            assert message in text(clerk.get(f"/admin/billing/{model}/", dates))


def test_accounts_are_offered_with_their_references(clerk, business):
    query = {"app_label": "billing", "model_name": "contract", "field_name": "account", "term": "works"}
    results = clerk.get("/admin/billing/contract/choices/", query).json()["results"]
    assert [result["text"] for result in results] == ["Acme Rocket Works (ACME)"]


def test_a_records_page_makes_as_many_queries_for_many_lines_as_for_one(clerk):
    def queries(name, count):
        lines = [{"product": office.product(f"{name}{number}")} for number in range(count)]
        draft, active = office.contract(f"{name}-draft", *lines), office.active(name, *lines, buyer=name)
        office.bill("2026-01-01")
        change = office.request(active, *({"line": n + 1, "quantity": 2} for n in range(count)), ready=False)
        invoice, counts = active.documents.get(), []
        pages = [(draft, "edit"), (change, "edit"), (invoice, "credit")]
        for page in [*map(url, (draft, active, change, invoice)), *(url(*page) for page in pages)]:
            clerk.get(page)  # fills Django's caches
            with CaptureQueriesContext(connection) as made:
                assert clerk.get(page).status_code == 200
            counts.append(len(made))
        return counts

    assert queries("one", 1) == queries("many", 6)
