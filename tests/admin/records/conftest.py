from datetime import date

import pytest
from django.utils import timezone


@pytest.fixture(autouse=True)
def mid_february(monkeypatch):
    monkeypatch.setattr(timezone, "localdate", lambda *_: date(2026, 2, 15))
