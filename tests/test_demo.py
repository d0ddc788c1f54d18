from datetime import date

from django.core.management import call_command
from django.db.models import F

from background.models import Run
from billing.demo import story
from billing.invoicing.checking import obstacles_to
from billing.models import ClosedMonth, Contract, DirectDebit, Document, OpenItem, Payment, Usage
from billing.models.parties import Language, SendAs
from billing.receivables.balances import owed_by_age
from tests.engine import drain


def test_the_demo_leaves_sound_books_and_only_the_failures_it_means_to(db, monkeypatch):
    monkeypatch.setattr(story, "MONTHS", 9)  # The fewest that hold every event.
    story.Story(date(2026, 10, 5), tell=print, wait_for=lambda runs: drain()).play()

    assert Contract.objects.filter(status="expired", lines__billing_type="usage").exists()
    assert not Usage.objects.filter(date__gt=F("line__end_date")).exists()
    failures = Run.objects.filter(failed__gt=0).values_list("process", "failed")
    assert sorted(failures) == [("activate_contracts", 1), ("billing", 1)]
    issued = Document.objects.filter(status="complete")
    assert set(issued.values_list("account__send_as", flat=True)) == set(SendAs.values)
    assert set(issued.values_list("buyer__language", flat=True)) == set(Language.values)
    assert issued.filter(home_tax__gt=0).exists()
    assert issued.get(origin="sale").total == 2142
    [[obstacle]] = obstacles_to(list(Document.objects.values_list("pk", flat=True))).values()
    assert obstacle.code == "account_vat_id"
    assert set(Payment.objects.values_list("reason", flat=True)) >= {
        *("document", "payer", "debit", "return", "refund", "rule", "no_clue", "nothing_open", "money_out")
    }
    assert set(OpenItem.objects.values_list("kind", flat=True)) == set(OpenItem.Kind.values) - {"reversal"}
    assert set(DirectDebit.objects.values_list("status", flat=True)) == {"pending", "collected", "returned"}
    assert all(owed.items for owed in owed_by_age(date(2026, 10, 5))["EUR"])
    assert {month.last_day for month in ClosedMonth.objects.latest_of_each().values()} == {date(2026, 8, 31)}
    call_command("verify")
