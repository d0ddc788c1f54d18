"""The dates of documents."""

from collections.abc import Sequence
from datetime import date

from django.utils import timezone

from background.business_dates import MOST_DAYS_AHEAD
from billing.calc.errors import RuleError
from billing.db.documents import Header
from billing.db.sql import update_rows
from billing.models import Document


def check_date_by_hand(day: date) -> None:
    """For a document that no run drafts. The engine holds a run's date to the same limit."""
    if (ahead := (day - timezone.localdate()).days) > MOST_DAYS_AHEAD:
        raise RuleError(f"{day} is {ahead:,} days ahead, and the limit is {MOST_DAYS_AHEAD}. Check the date.", "date")


def keep_due_dates(drafts: Sequence[Header]) -> None:
    """They were given outright."""
    update_rows(Document, ["due_date_given"], [(draft.id, True) for draft in drafts])
