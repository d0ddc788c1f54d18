"""The feed of events, as `GET events` gives it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from random import Random

import pytest
from django.db import connection, transaction

from billing.history import feed
from billing.history.trail import record_many
from billing.models import FeedEntry, FeedProgress
from billing.models.feed import EventType
from tests.billing import office
from tests.billing.api.client import Api, pick
from tests.billing.receivables import desk


def told(events):
    names = ("number", "payment_id", "contract", "process")
    return [f"{each['type']} {next(each['data'][name] for name in names if name in each['data'])}" for each in events]


def test_a_contracts_life_is_told_in_order_with_the_records_as_the_api_gives_them(api):
    contract = office.contract(end_date="2026-01-31")
    office.do("activate_contracts", "2026-01-01")
    office.change(contract, "2026-01-01", {"line": 1, "quantity": 2})
    office.bill("2026-01-01")
    desk.pay(200, "INV-000001", id="p1")
    desk.match("2026-01-10")
    office.do("renew_contracts", "2026-02-01", contract)
    office.do("expire_contract", "2026-02-01")
    events = api.all("events")
    assert [each for each in told(events) if "run." not in each] == [
        *("contract.activated C1", "contract.changed C1", "document.completed INV-000001"),
        *("document.paid INV-000001", "payment.matched p1", "contract.renewed C1", "contract.expired C1"),
    ]
    assert told(events)[:2] == ["contract.activated C1", "run.finished activate_contracts"]
    assert {each["type"] for each in events} == set(EventType.values)
    for event in events:
        subject, data = event["type"].partition(".")[0], event["data"]
        assert data == api.get(f"{subject}s/{data.get('id') or data.get('payment_id') or data['contract']}")
    assert events[0]["data"]["renewed_as"] == api.all("contracts", "contract", status="draft")[0]
    assert api.all("events", limit=3) == events


def test_an_invoice_is_paid_only_if_money_came(api):
    office.active("C1"), office.active("C2", buyer="B")
    office.bill("2026-01-01")
    desk.pay(60, "INV-000002")
    desk.match("2026-01-10")
    office.credit("INV-000001", "2026-01-11", 100), office.credit("INV-000002", "2026-01-11", 40)
    office.complete("2026-01-11")
    assert api.all("open_items") == []
    assert told(api.all("events", type="document.paid")) == ["document.paid INV-000002"]


def test_a_cursor_pages_inside_one_row_of_the_trail_and_waits_at_the_end(api):
    for number in range(5):
        office.contract(f"C{number}")
    office.do("activate_contracts", "2026-01-01")
    office.bill("2026-01-01")
    pages = list(api.pages("events", type="document.completed", limit=2))
    assert [len(page) for page in pages] == [2, 2, 1, 0]
    assert len({event["id"] for page in pages for event in page}) == 5
    cursor = api.get("events")["next"]
    assert api.get("events", cursor=cursor) == {"items": [], "next": None}
    office.do("billing", "2026-02-01", how={"preview": True})
    (event,) = api.get("events", cursor=cursor)["items"]
    assert pick(event["data"], "process preview") == ["billing", True]


def test_a_token_hears_only_of_what_it_may_view(api):
    office.active()
    assert told(Api(permissions=["view_contract"]).all("events")) == ["contract.activated C1"]
    Api(permissions=["view_contract"]).get("events", 403, type="run.finished")


def test_a_cursor_from_after_a_backup_is_not_taken_for_another_event(api):
    with transaction.atomic():
        office.active("LOST")
        lost = api.get("events", type="contract.activated")
        transaction.set_rollback(True)
    office.active("NEW")
    (new,) = api.all("events", type="contract.activated")
    assert new["id"] != lost["items"][0]["id"]
    assert "restored" in api.get("events", 409, cursor=lost["next"])["detail"]


@contextmanager
def writers(count):
    """Each does what it is given on a connection of its own."""
    threads = [ThreadPoolExecutor(1) for _ in range(count)]
    try:
        yield [lambda act, thread=thread: thread.submit(act).result() for thread in threads]
    finally:
        for thread in threads:
            thread.submit(lambda: connection.close())
            thread.shutdown()


@pytest.mark.parametrize("rows_at_once", [2, feed.ROWS_AT_ONCE])
def test_no_event_is_skipped_or_held_up_however_transactions_overlap(transactional_db, monkeypatch, rows_at_once):
    monkeypatch.setattr(feed, "ROWS_AT_ONCE", rows_at_once)
    chance, committed, open_ones, seen = Random(rows_at_once), [], [[], [], []], []

    def catch_up():
        while feed.publish():
            pass
        seen.extend(feed.read(seen[-1].number if seen else 0, EventType.values, 1000))
        assert sorted(int(event.key) for event in seen) == sorted(committed)

    with writers(3) as sessions:
        for session in sessions:
            session(lambda: connection.set_autocommit(False))
        for key in range(1, 150):
            session, written = chance.choice(list(zip(sessions, open_ones, strict=True)))
            match chance.choice(["write", "write", "noise", "commit", "roll back", "publish", "catch up"]):
                case "write":
                    session(lambda key=key: record_many(office.COMMAND, "document", "paid", [key, -key]))
                    written += [key, -key]
                case "noise":
                    session(lambda: record_many(office.COMMAND, "usage", "recorded", [0]))
                case "commit":
                    session(lambda: connection.commit())
                    committed += written
                    written.clear()
                case "roll back":
                    session(lambda: connection.rollback())
                    written.clear()
                case "publish":
                    feed.publish()
                case "catch up":
                    catch_up()
        for session in sessions:
            session(lambda: connection.rollback())
    catch_up(), catch_up()
    assert len(seen) == FeedEntry.objects.latest("last").last > 30
    assert len(FeedProgress.objects.get().unread) == 1
