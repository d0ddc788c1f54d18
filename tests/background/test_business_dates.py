from datetime import date, timedelta

import pytest

from background import Refused, runs
from background.business_dates import YEARS
from billing.calc.terms import EARLIEST_DATE, LATEST_DATE
from tests.calendar import on
from tests.engine import DATE, run
from tests.sample.jobs import Touch


def submit_ahead(days, **options):
    with on(DATE):
        return runs.submit("touch", date=DATE + timedelta(days=days), **options)


def test_only_a_preview_is_more_than_62_days_ahead():
    submit_ahead(62)
    submit_ahead(63, preview=True)
    with pytest.raises(Refused, match="2026-03-05, is 63 days ahead"):
        submit_ahead(63)


def test_a_process_may_never_run_ahead(monkeypatch):
    monkeypatch.setattr(Touch, "runs_ahead", False)
    submit_ahead(0)
    with pytest.raises(Refused, match="never runs ahead"):
        submit_ahead(1)


def test_a_date_parameter_may_have_a_limit_of_its_own(monkeypatch):
    monkeypatch.setattr(Touch, "days_ahead", {"since": 400})
    submit_ahead(0)
    submit_ahead(0, params={"since": DATE + timedelta(days=400)})
    with pytest.raises(Refused, match="“since”, 2027-02-06, is 401 days ahead"):
        submit_ahead(0, params={"since": DATE + timedelta(days=401)})


def test_a_run_for_a_mistyped_year_is_not_retried(items):
    items(1, {1: "reject"})
    mistyped = run("touch", date(2072, 1, 1))
    with on(DATE), pytest.raises(Refused, match="days ahead"):
        runs.retry(mistyped)


def test_billings_arithmetic_covers_the_same_years():
    """Neither may import the other."""
    assert (date(YEARS[0], 1, 1), date(YEARS[-1], 12, 31)) == (EARLIEST_DATE, LATEST_DATE)
