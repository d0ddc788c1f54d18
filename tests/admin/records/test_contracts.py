from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal

import pytest
from django.db import connection, transaction

from billing.admin.contracts.contracts import ContractAdmin
from billing.db.contracts import LoadedContract
from billing.db.sql import fetch
from billing.models import Contract, ContractLine
from tests.admin.records.pages import act, history, rows, said, save, url
from tests.admin.visitors import find, send, sign_in, text
from tests.billing import office
from tests.engine import eventually


def type_in(clerk, **line):
    office.company()
    line = {"product": office.product().pk, "unit_price": "110", "billing_term": "MB", **line}
    fields = {f"lines__0__{name}": value for name, value in line.items()}
    form = clerk.get("/admin/billing/contract/add/")
    return save(form, reference="C1", account=office.account().pk, currency="eur", **fields)


def test_a_typed_contract_shows_its_first_periods_before_activation(clerk):
    response = type_in(clerk, start_date="2026-01-17", end_date="2026-03-31", tax_codes=office.tax("VAT", 19))

    page, contract = clerk.get(response.url), Contract.objects.get()
    assert rows(page, "schedule") == [
        "17 Jan 2026 1 · Plan 17 Jan 2026 – 31 Jan 2026 €53.23",
        "1 Feb 2026 1 · Plan 1 Feb 2026 – 28 Feb 2026 €110.00",
        "1 Mar 2026 1 · Plan 1 Mar 2026 – 31 Mar 2026 €110.00",
    ]
    assert "€163.23 before tax and usage is due at once" in text(page)
    assert (contract.tcv, contract.lines.get().tax_codes) == (Decimal("273.23"), ["VAT"])
    assert history(contract) == [("clerk", "Created")]


def test_a_soft_date_without_a_name_survives_the_next_edit(clerk):
    type_in(clerk, billing_term="MB+4d")
    save(clerk.get(url(Contract.objects.get(), "edit")), lines__0__quantity="2")
    assert ContractLine.objects.values_list("billing_term", "quantity").get() == ("MB+4d", 2)


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ({"unit_price": "NaN"}, "Unit price : Enter a number."),
        ({"billing_term": "soon"}, "Billed : “soon” is not a term."),
        ({"billing_term": "+2M", "charge_term": "+3M"}, "Price is per : Of the billing term +2M and"),
        ({"billing_type": "usage", "charge_term": "+3M"}, "Price is per : Usage is priced per billing period."),
        ({"start_date": "2026-02-01", "end_date": "2026-01-31"}, "End date : The line ends on 2026-01-31, before"),
        ({"billing_term": "+1d", "end_date": "2099-12-31"}, "End date : The line has"),
        ({"tax_codes": "NONE"}, "Tax codes : Select a valid choice."),
        ({"product": "9" * 30}, "Product : Select a valid choice."),
        ({"quantity": "1e14", "unit_price": "1e14"}, "Quantity : A period would cost"),
    ],
)
def test_a_line_that_could_not_be_billed_is_refused_at_a_field_in_sight(clerk, line, fault):
    page = type_in(clerk, **line)
    assert f"Line 1, {fault}" in text(page, "faults")
    (anchor,) = find(page, "//*[@id='faults']//a/@href")
    assert find(page, f"//*[@id='{anchor[1:]}'][not(ancestor::details[not(@open)])]")
    assert not Contract.objects.exists()


def test_a_fault_opens_its_folded_section_or_names_its_line_on_another_page(clerk):
    contract = office.contract("C1", *[{}] * 10, {"unit_price": None, "pricing": office.pricing("tiered", (None, 1))})
    form = clerk.get(url(contract, "edit"))
    assert "Line 2 : Give either a unit price or a pricing" in text(save(form, lines__1__unit_price=""), "faults")
    assert "Line 11: The pricing" in text(save(form, currency="USD"))
    folded = "//*[@name='notice_days'][ancestor::details[not(@open)]]"
    assert (len(find(form, folded)), len(find(save(form, notice_days="-1"), folded))) == (1, 0)


def test_an_edit_numbers_new_lines_and_records_the_values(clerk):
    contract = office.contract("C1", {}, {})
    new = {"product": office.product().pk, "unit_price": 5, "quantity": 1, "discount_percent": 0}
    new |= {"billing_type": "recurring", "billing_term": "MB", "start_date": "2026-01-01"}
    new |= {"timing": "advance", "proration": "none"}
    added = {f"lines__2__{name}": value for name, value in new.items()}

    form = clerk.get(url(contract, "edit"))
    save(form, lines__TOTAL_FORMS=3, lines__0__DELETE="on", lines__1__unit_price="120", **added)

    assert list(contract.lines.order_by("number").values_list("number", "unit_price")) == [(2, 120), (3, 5)]
    assert office.fresh(contract).mrr == 125
    [(who, what)] = history(contract)
    assert who == "clerk"
    assert what.startswith("Edited: removed line 1; line 2: unit price from “100” to “120”; added line 3 (")


@pytest.mark.parametrize("page", ["edit", "change"])
def test_a_form_left_open_cannot_change_a_contract_activated_since(clerk, page):
    contract = office.contract()
    (form,) = find(clerk.get(url(contract, "edit")), "//form[@id='contract_form']")
    office.do("activate_contracts", "2026-01-01")

    # No trigger guards the end date, which change requests move.
    response = clerk.post(url(contract, page), {**dict(form.form_values()), "lines-0-end_date": "2026-01-31"})

    assert said(response) == "Nothing was changed. C1 is active, and changes only through a change request."
    assert contract.lines.get().end_date is None


def test_a_save_waits_for_an_activation_under_way_and_is_then_refused(transactional_db):
    contract = office.contract()
    form = sign_in("clerk").get(url(contract, "edit"))

    def saving():
        with closing(connection):
            return save(form, lines__0__end_date="2026-01-31")

    with ThreadPoolExecutor() as pool, transaction.atomic():
        Contract.objects.update(status="active")
        response = pool.submit(saving)
        eventually(lambda: fetch("SELECT FROM pg_locks WHERE pg_backend_pid() = ANY (pg_blocking_pids(pid))"))

    assert "C1 is active" in said(response.result())
    assert contract.lines.get().end_date is None


def test_a_refusal_by_the_database_is_a_message(clerk, monkeypatch):
    contract = office.active()
    monkeypatch.setattr(ContractAdmin, "why_fixed", lambda *_: "")
    monkeypatch.setattr(LoadedContract, "is_draft", True)
    response = save(clerk.get(url(contract, "edit")), lines__0__unit_price="1")
    assert said(response) == "Nothing was changed. An active contract changes only through a change request."


def test_a_drafts_form_cannot_reach_the_line_of_another_contract(clerk):
    other, draft = office.active("C1").lines.get(), office.contract("C2")
    response = save(clerk.get(url(draft, "edit")), lines__0__id=other.pk, lines__0__end_date="2026-01-31")
    assert "The lines have changed since this form was opened." in text(response)
    assert office.fresh(other).end_date is None


def test_only_drafts_are_deleted(clerk):
    active, draft = office.active("C1"), office.contract("C2")
    assert "C1 is active" in said(clerk.post(url(active, "delete"), {"post": "yes"}))
    assert "C1: C1 is active" in text(act(clerk, "contract", "delete_selected", active, draft, post="yes"))
    assert Contract.objects.count() == 2

    act(clerk, "contract", "delete_selected", draft, post="yes")
    assert list(Contract.objects.all()) == [active]


def test_the_schedule_shows_what_is_billed_drafted_and_due(clerk):
    contract = office.contract("C1", {"start_date": "2025-12-01", "end_date": "2026-03-31"})
    office.do("activate_contracts", "2026-01-01")
    office.bill("2025-12-01")
    office.credit("INV-000001", "2025-12-02", 30)
    office.complete("2025-12-02")
    office.do("billing", "2026-01-01")

    page = clerk.get(url(contract))

    assert [row.partition("€")[2].rstrip("0123456789 ") for row in rows(page, "schedule")[1:3]] == [
        "100.00 €100.00 Drafted Draft invoice",
        "100.00 – Due",
    ]
    assert rows(page, "schedule")[0].endswith("€100.00 €70.00 Billed INV-000001 CN-000001")
    assert len(rows(page, "documents")) == 3
    assert find(page, "//*[@id='history']//a[contains(@href, '/background/run/')]")


def test_a_cancelled_contract_that_is_settled_is_not_due(clerk):
    contract = office.active()
    office.bill("2026-02-01")
    office.change(contract, "2026-02-15", end_date="2026-01-20")
    office.complete("2026-02-15")
    assert not find(clerk.get(url(contract)), "//*[@class='tr-badge due']")
    assert "Contracts due to bill 0" in text(clerk.get("/admin/"))
    assert office.faults() == []


def test_holding_releasing_and_not_renewing_are_on_record(clerk):
    contract = office.active()
    clerk.post(url(contract, "hold"), {"hold": 1})
    assert contract.lines.get().held
    assert "already on hold" in said(clerk.post(url(contract, "hold"), {"hold": 1}))
    clerk.post(url(contract, "hold"), {"release": 1})
    send(clerk.get(url(contract, "renewal")), do_not_renew="on")

    assert office.fresh(contract).do_not_renew
    assert [what for _, what in history(contract)[1:]] == [
        "Edited: line 1: held from “no” to “yes”",
        "Edited: line 1: held from “yes” to “no”",
        "Changed: do not renew from “no” to “yes”",
    ]
    assert clerk.get(url(contract, "hold"), {"hold": 1}).status_code == 405
    assert sign_in("viewer").post(url(contract, "hold"), {"hold": 1}).status_code == 403


def test_a_contract_of_a_thousand_lines_is_edited_a_page_at_a_time(clerk):
    contract = office.contract("C1", *[{}] * 1000)
    (link, *_) = find(clerk.get(url(contract), {"lines": 50}), "//*[@id='lines']//a[.='Edit']/@href")

    save(clerk.get(link), lines__0__unit_price="7")

    assert list(contract.lines.filter(unit_price=7).values_list("number", flat=True)) == [981]
    assert office.fresh(contract).mrr == 999 * 100 + 7
