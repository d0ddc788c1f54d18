"""Sets the product's calendar, so that a test passes whatever the real date is."""

import datetime
from contextlib import contextmanager
from unittest import mock

from django.utils import timezone

_real_localdate = timezone.localdate


@contextmanager
def on(day):
    """Within the block, today is this day. Commands and workers in other processes keep the real calendar."""
    if isinstance(day, str):
        day = datetime.date.fromisoformat(day)

    def localdate(value=None, timezone=None):
        return day if value is None else _real_localdate(value, timezone)

    with mock.patch.object(timezone, "localdate", localdate):
        yield day


def not_before(day):
    """Within the block, this day has come."""
    return on(max(day, timezone.localdate()))
