"""Real workers, left to their schedule across a midnight, with a real mail server."""

from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest

from background.models import ProcessSettings, Routine, RoutineRun
from billing.models import Delivery, Document
from tests.billing import office
from tests.billing.delivery import desk
from tests.engine import eventually

ZONE = ZoneInfo("Pacific/Auckland")  # whose midnight is far from UTC's


@pytest.mark.django_db(transaction=True)
def test_the_evening_sends_its_invoice_and_the_new_day_its_reminder(inbox, idle_workers, tmp_path):
    evening = datetime.now(ZONE).date() + timedelta(days=1)
    morning, shift = evening + timedelta(days=1), tmp_path / "shift"

    def set_clock(hour, minute, second):
        seconds = (datetime.combine(evening, time(hour, minute, second), ZONE) - datetime.now(UTC)).total_seconds()
        (draft := tmp_path / "next").write_text(str(seconds))
        draft.replace(shift)

    def schedule(name, at, steps, **fields):
        routine = Routine.objects.create(name=name, label=name, enabled=True, time_of_day=at, **fields)
        for position, process in enumerate(steps):
            routine.steps.create(position=position, process=process)

    def completed():
        return list(RoutineRun.objects.filter(status="completed").order_by("id").values_list("routine__name", "date"))

    desk.parties()
    office.active(start_date=evening, end_date=morning + timedelta(days=7), billing_term="+1M", tax_codes=["VAT"])
    ProcessSettings.objects.update_or_create(process="send_renewal_reminders", defaults={"enabled": True})
    closing = ["billing", "complete_billing_document", "send_documents"]
    schedule("evening", "23:00", [*closing, "send_renewal_reminders"], closes_date=True, next_date=evening)
    schedule("morning", "00:00", ["send_renewal_reminders", "send_documents"], next_date=morning)
    set_clock(23, 0, 0)
    idle_workers.start(EMAIL_URL=inbox.url, TIME_ZONE=ZONE.key, EXTRA_APPS="tests.shifted_clock", CLOCK_SHIFT=shift)

    assert eventually(completed) == [("evening", evening)]
    assert [message["Subject"].split()[0] for message in inbox] == ["Invoice"], "the end is still eight days off"
    set_clock(23, 59, 59)
    assert eventually(lambda: completed()[1:]) == [("morning", morning)]
    assert [message["Subject"].split()[:2] for message in inbox] == [["Invoice", "INV-000001"], ["Your", "contract"]]
    assert Document.objects.get().date == evening
    assert Delivery.objects.get(contract__isnull=False).days_left == 7
