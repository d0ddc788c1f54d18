from datetime import date

from django.core.management import call_command
from django.db.models import F

from background.models import Run
from billing.demo import story
from billing.models import Contract, Usage
from tests.engine import drain


def test_the_demo_leaves_sound_books_and_only_the_failures_it_means_to(db, monkeypatch):
    monkeypatch.setattr(story, "wait_for", lambda runs: drain())
    monkeypatch.setattr(story, "MONTHS", 9)  # The fewest that hold every event.
    story.Story(date(2026, 10, 5), tell=print).play()

    assert Contract.objects.filter(status="expired", lines__billing_type="usage").exists()
    assert not Usage.objects.filter(date__gt=F("line__end_date")).exists()
    failures = Run.objects.filter(failed__gt=0).values_list("process", "failed")
    assert sorted(failures) == [("activate_contracts", 1), ("billing", 2)]
    call_command("verify")
