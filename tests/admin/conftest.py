from datetime import date

import pytest
from django.utils import timezone

from config import lazy_admin
from tests.back_office.visitors import sign_in

lazy_admin.discover()


@pytest.fixture(autouse=True)
def mid_february(monkeypatch):
    monkeypatch.setattr(timezone, "localdate", lambda *_: date(2026, 2, 15))


@pytest.fixture
def clerk(db):
    return sign_in("clerk")


@pytest.fixture
def administrator(db):
    return sign_in("administrator")
