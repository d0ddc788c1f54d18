import pytest

from billing.api import endpoints
from billing.api.limits import RateLimit
from tests import calendar
from tests.billing import office
from tests.billing.api.client import Api


@pytest.fixture(autouse=True)
def _mid_february(monkeypatch, settings):
    monkeypatch.setattr(endpoints, "rate_limit", RateLimit())
    settings.WHITENOISE_AUTOREFRESH = True  # Otherwise each client lists the static files.
    with calendar.on("2026-02-15"):
        yield


@pytest.fixture
def api(db):
    office.company()
    return Api()
