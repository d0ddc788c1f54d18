from decimal import Decimal

import pytest

from billing.models import Contract
from tests.billing import office
from tests.billing.office import active, attempt, change, contract, do, documents, errors, fresh, schedules

pytestmark = pytest.mark.usefixtures("books")


def test_a_renewal_copies_what_lasts_at_the_latest_prices():
    made = active(
        "C1",
        {"first_bill_date": "2026-01-05", "billed_elsewhere_through": "2026-01-31", "description": "Gold"},
        {"billing_type": "one_off"},
        {"end_date": "2026-03-31"},
        {"billing_type": "usage", "pricing": office.pricing("volume", (None, 2))},
        end_date="2026-12-31",
    )
    change(made, "2026-06-01", {"line": 1, "effective_date": "2026-07-01", "unit_price": 120, "quantity": 2})
    do("renew_contracts", "2026-12-01", percent=10)
    renewal = Contract.objects.get(renews=made)
    assert (renewal.reference, renewal.status, renewal.tcv) == ("C1-R1", "draft", 12 * 264)
    assert (str(renewal.start_date), str(renewal.end_date)) == ("2027-01-01", "2027-12-31")
    plan, usage = renewal.lines.order_by("number")
    assert (plan.description, plan.first_bill_date, plan.billed_elsewhere_through) == ("Gold", None, None)
    assert (usage.number, usage.pricing.tiers.get().unit_price) == (4, Decimal("2.2"))


def test_renewals_of_renewals_keep_the_anchor():
    active(start_date="2026-01-31", end_date="2026-02-27", billing_term="+1M")
    for on in ("2026-02-20", "2026-03-25"):
        do("renew_contracts", on)
        do("activate_contracts", on)
    assert schedules(Contract.objects.get(reference="C1-R2")) == ["2026-03-31 2026-04-29 100"]


def test_only_contracts_that_end_soon_are_renewed_and_only_once():
    for reference, end in {"SOON": "2026-06-30", "LATER": "2026-12-31", "LONG-AGO": "2026-01-31", "OPEN": None}.items():
        active(reference, end_date=end)
    active("LEAVING", end_date="2026-06-30")
    Contract.objects.filter(reference="LEAVING").update(do_not_renew=True)
    assert [do("renew_contracts", "2026-06-01").succeeded for _ in range(2)] == [1, 0]
    named = Contract.objects.filter(reference__in=["SOON", "OPEN", "LEAVING", "LATER"])
    assert dict(errors(attempt("renew_contracts", "2026-06-01", *named))) == {
        "SOON": "It has already been renewed, as SOON-R1.",
        "OPEN": "It has no end date, so it needs no renewal.",
        "LEAVING": "It is marked do-not-renew.",
    }


def test_a_renewal_whose_reference_is_taken_is_named():
    active(end_date="2026-01-31"), contract("C1-R1")
    assert "cannot be called C1-R1" in errors(attempt("renew_contracts", "2026-01-20"))[0][1]


def test_an_expired_contract_still_pays_its_arrears():
    made = active(end_date="2026-01-31", timing="arrears")
    assert "has not ended" in errors(attempt("expire_contract", "2026-01-31", made))[0][1]
    do("expire_contract", "2026-02-01")
    do("billing", "2026-02-01")
    assert (fresh(made).status, fresh(made).mrr, documents("net")) == ("expired", 0, ["100"])
    assert list(made.events.order_by("id").values_list("action", flat=True)) == ["activated", "expired"]


def test_an_early_set_up_fee_does_not_lengthen_the_renewal():
    made = active("C1", {"end_date": "2026-12-31"}, {"billing_type": "one_off", "start_date": "2025-12-15"})
    do("renew_contracts", "2026-12-15")
    assert str(made.renewals.get().end_date) == "2027-12-31"
