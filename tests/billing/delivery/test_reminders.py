from datetime import date, timedelta

import pytest
from django.utils.timezone import localdate

from background import routines
from background.errors import Refused
from background.models import ProcessSettings, Routine
from billing.models import Contract
from tests.billing import office
from tests.billing.delivery import desk
from tests.engine import drain

NAME = "send_renewal_reminders"
END = date(2026, 3, 31)


@pytest.fixture
def contract(db, inbox):
    ProcessSettings.objects.filter(process=NAME).update(enabled=True)
    desk.parties()
    return office.active(end_date=END)


def sent_on(*days_left, **params):
    """Those of these days on which a reminder goes out."""
    return [left for left in days_left if office.do(NAME, END - timedelta(days=left), **params).succeeded]


def test_it_is_off_until_switched_on(db, inbox):
    with pytest.raises(Refused, match="switched off"):
        sent_on(7)


@pytest.mark.parametrize(
    ("runs", "reminded"),
    [
        ([8, 7, 7, 6, 4, 3, 3, 2, 0, -1], [7, 3]),
        ([8, 5, 4, 1, 0], [5, 1]),
        ([2, 2, 1, 7], [2]),
        ([0], [0]),
        ([-1], []),
    ],
)
def test_once_for_each_threshold(contract, inbox, runs, reminded):
    assert sent_on(*runs) == reminded
    assert len(inbox) == len(reminded)


def test_other_days_can_be_set(contract):
    assert sent_on(31, 30, 29, 14, 7, 3, days="14, 30") == [30, 14]
    with pytest.raises(Refused, match="days"):
        sent_on(7, days="soon")


def test_a_new_end_date_has_reminders_of_its_own(contract, inbox):
    sent_on(3)
    office.change(contract, "2026-03-29", end_date="2026-04-30")
    assert sent_on(0, -23, -24) == [-23]
    assert [message["Subject"][-11:] for message in inbox] == ["31 Mar 2026", "30 Apr 2026"]


@pytest.mark.parametrize(("on", "why"), [("03-01", "too far off"), ("03-25", "was sent"), ("04-01", "It ended on")])
def test_a_contract_named_outright_is_told_why_not(contract, inbox, on, why):
    sent_on(7)
    assert why in office.errors(office.attempt(NAME, f"2026-{on}", contract))[0][1]
    assert len(inbox) == 1


def test_the_wording_follows_the_renewal(contract, inbox):
    Contract.objects.update(do_not_renew=True)
    sent_on(7)
    Contract.objects.update(do_not_renew=False)
    office.do("renew_contracts", "2026-03-25")
    sent_on(3)
    office.do("activate_contracts", "2026-03-29")
    sent_on(1, days="1")
    ending, open_question, renewed = (message.get_content() for message in inbox)
    assert "ends on 31 Mar 2026 and will not be renewed" in ending
    assert "get in touch at billing@example.com" in open_question
    assert "continues as C1-R1 from 1 Apr 2026" in renewed


def test_a_routine_that_catches_up_counts_from_the_real_day(contract, inbox):
    today = localdate()
    for reference, days_left in (("ENDED", -1), ("ENDING", 1)):
        office.active(reference, end_date=today + timedelta(days=days_left))
    Routine.objects.filter(name="start_of_day").update(enabled=True, next_date=today)
    for missed in (today - timedelta(days=days) for days in (6, 2)):
        routines.start(Routine.objects.get(enabled=True), date=missed, today=today)
        drain()
    assert [message["Subject"].split()[2] for message in inbox] == ["ENDING"]


def test_a_mail_template_of_ones_own(contract, inbox, own_templates):
    own_templates("mail/renewal_reminder.txt", "Noch {{ days_left }} Tage\n\nVertrag {{ contract }}")
    sent_on(7)
    assert (inbox[0]["Subject"], inbox[0].get_content().strip()) == ("Noch 7 Tage", "Vertrag C1")


def test_an_automatic_renewal_names_the_last_day_for_notice(contract, inbox):
    Contract.objects.update(auto_renew=True, notice_days=5)
    sent_on(7, 3)
    in_time, late = (message.get_content() for message in inbox)
    assert "It renews automatically, and you need do nothing.\r\nThe last day for notice is 26 Mar 2026." in in_time
    assert "The last day for notice was 26 Mar 2026." in late
