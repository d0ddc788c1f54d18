"""A mistyped year does nothing that cannot be undone."""

import pytest

from background.errors import Refused
from background.runs import submit
from billing.calc.errors import RuleError
from tests import calendar
from tests.billing import office

pytestmark = pytest.mark.usefixtures("books")


def test_billing_reaches_400_days_ahead_and_expiry_none():
    office.active(end_date="2026-01-01", billing_term="+12M")
    with calendar.on("2026-01-01"):
        with pytest.raises(Refused, match="401 days ahead"):
            office.do("billing", "2026-01-01", through="2027-02-06")
        office.do("billing", "2026-01-01", through="2027-02-05")
        with pytest.raises(Refused, match="never runs ahead"):
            submit("expire_contract", date=office.day("2026-01-02"))


def test_a_credit_is_dated_at_most_62_days_ahead():
    office.active()
    office.bill("2026-01-01")
    with calendar.on("2026-01-01"):
        with pytest.raises(RuleError, match="63 days ahead"):
            office.credit("INV-000001", "2026-03-05", 1)
        assert str(office.credit("INV-000001", "2026-03-04", 1).date) == "2026-03-04"
