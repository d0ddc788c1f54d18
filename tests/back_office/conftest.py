import pytest

from background.admin import forecast, report
from billing.admin import home
from config import lazy_admin
from tests.back_office.visitors import sign_in

lazy_admin.discover()


@pytest.fixture(autouse=True)
def unhurried(monkeypatch, settings):
    """No count gives up on a busy machine, and no time goes on hashing passwords or listing static files."""
    monkeypatch.setattr(forecast, "QUICK_SECONDS", 30)
    monkeypatch.setattr(report, "RESULT_SECONDS", 30)
    monkeypatch.setattr(home, "TILE_SECONDS", 30)
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
    settings.WHITENOISE_AUTOREFRESH = True


@pytest.fixture
def viewer(db):
    return sign_in("viewer")


@pytest.fixture
def clerk(db):
    return sign_in("clerk")


@pytest.fixture
def administrator(db):
    return sign_in("administrator")
