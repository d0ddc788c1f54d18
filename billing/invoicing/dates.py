"""The dates of documents."""

from datetime import date

from django.utils import timezone

from background.business_dates import MOST_DAYS_AHEAD
from billing.calc.errors import RuleError


def check_date_by_hand(day: date) -> None:
    """For a document that no run drafts. The engine holds a run's date to the same limit."""
    if (ahead := (day - timezone.localdate()).days) > MOST_DAYS_AHEAD:
        raise RuleError(f"{day} is {ahead:,} days ahead, and the limit is {MOST_DAYS_AHEAD}. Check the date.", "date")
