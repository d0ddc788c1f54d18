"""What becomes of each record."""

import datetime
import uuid
from decimal import Decimal

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from background.keys import identity
from background.models import Chunk, Limits, Run
from background.runs import submit
from background.selection import Selection
from tests.background.helpers import by_hand, make_routine
from tests.engine import DATE, drain, errors, run
from tests.sample.jobs import Count, Touch, calls
from tests.sample.models import Item

both_modes = pytest.mark.parametrize("mode", ["batch", "queueable"])


def counts(run):
    return run.succeeded, run.skipped, run.failed, run.not_reached


def done():
    return list(Item.objects.filter(done__gt=0).order_by("pk").values_list("pk", flat=True))


def scopes(run=None):
    return [call["keys"] for call in calls("execute", run)]


@both_modes
def test_every_record_has_one_outcome(items, mode):
    items(45, {2: "skip", 7: "reject", 19: "bug", 23: "invalid", 31: "orphan", 40: "warn"})
    result = run("touch", mode=mode, allow_faults=True)
    assert (result.status, result.selected, counts(result)) == ("completed", 45, (40, 1, 4, 0))
    assert done() == sorted(set(range(1, 46)) - {2, 7, 19, 23, 31})
    assert not Item.objects.filter(done__gt=1).exists()
    assert result.totals == {"items": {"": 40}, "value": {"EUR": Decimal("4.00")}}
    found = errors(result)
    assert found.pop("item-31").startswith("IntegrityError: insert or update")
    assert found == {"item-7": "It is not ready.", "item-19": "ZeroDivisionError: a bug", "item-23": "It is invalid."}
    assert "misbehave" in result.log.get(record="item-19").traceback
    assert result.log.get(level="warning").record == "item-40"
    assert result.chunks_done == result.chunk_count == Chunk.objects.count()


def test_batch_works_in_order_even_when_halving(items):
    items(12, {6: "bug"})
    run("touch", mode="batch", scope_size=4, allow_faults=True)
    assert scopes() == [[1, 2, 3, 4], [5, 6, 7, 8], [5, 6], [5], [6], [7, 8], [9, 10, 11, 12]]


@both_modes
def test_rejected_records_are_tried_again_together_after_the_first_pass(items, mode):
    items(45, {1: "reject", 22: "reject once", 45: "reject"})
    result = run("touch", mode=mode)
    assert scopes()[5:] == [[1, 22, 45]]
    assert counts(result) == (43, 0, 2, 0)


def test_an_ineligible_record_is_an_error_only_when_named(items):
    items(3, {2: "skip"})
    Item.objects.filter(pk=3).update(eligible=False)
    named = run("touch", selection=Selection.named([3, 2, 1, 1]))
    assert counts(named) == (1, 1, 1, 0)
    assert errors(named) == {"item-3": "It is not eligible."}
    assert named.log.get(record="item-2").message == "There is nothing to do."
    filtered = run("touch", selection=Selection.matching(Item.objects.all()))
    assert (filtered.selected, counts(filtered)) == (2, (1, 1, 0, 0))
    assert [str(entry) for entry in filtered.log.exclude(record="")] == ["item-2: There is nothing to do."]


def test_many_skips_are_counted_by_cause_and_rare_ones_still_named(items, monkeypatch):
    def skip_all(self, ctx, keys):
        for key in keys:
            ctx.skip(key, "It is on hold." if key == 250 else f"Nothing is due for {key}.")

    items(300)
    monkeypatch.setattr(Touch, "execute", skip_all)
    monkeypatch.setattr("background.engine.skips.NAMED_IN_A_RUN", 100)
    lines = [str(entry) for entry in run("touch", scope_size=100).log.all()]
    assert lines[:100] == [f"item-{key}: Nothing is due for {key}." for key in range(1, 101)]
    assert lines[100:-1] == [
        "100 skipped: Nothing is due for ….",
        "item-250: It is on hold.",
        "99 skipped: Nothing is due for ….",
    ]


def test_a_hook_knows_how_its_run_came_about(items, monkeypatch):
    seen = []
    monkeypatch.setattr(Touch, "start", lambda self, ctx: seen.append(ctx) or [])
    run("touch")
    run("touch", selection=Selection.matching(Item.objects.all()), from_list_view=True)
    by_hand(make_routine("night", "touch"))
    assert [(ctx.selected, ctx.from_list_view, ctx.in_routine) for ctx in seen] == [
        (False, False, False),
        (True, True, False),
        (False, False, True),
    ]


def test_a_filter_is_kept_as_a_filter_and_its_text_stays_text(items):
    nasty = "100%s'); DROP TABLE sample_item; --\\"
    items(2)
    submitted = submit("touch", date=DATE, selection=Selection.matching(Item.objects.filter(name__contains=nasty)))
    late = Item.objects.create(name=nasty)
    drain()
    assert (done(), submitted.selection_keys) == ([late.pk], [])


@pytest.mark.parametrize("nothing", [Item.objects.none(), Item.objects.filter(pk__in=[])], ids=["none", "empty list"])
def test_a_filter_that_matches_nothing_selects_nothing(items, nothing):
    items(3)
    assert run("touch", selection=Selection.matching(nothing)).selected == 0


def test_an_empty_run_completes_and_finishes():
    result = run("touch", params={"follow": True})
    assert (result.status, result.selected, result.chain_count) == ("completed", 0, 0)
    assert len(calls("finish")) == result.follow_ons.count() == 1


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        (lambda: Item.objects.order_by("-name"), [3, 2, 1]),
        (lambda: Item.objects.order_by("-pk")[:2], [2, 3]),
        (lambda: Item.objects.filter(pk=1).union(Item.objects.filter(pk=3)), [1, 3]),
        (lambda: Item.objects.extra(tables=["auth_permission"]), [1, 2, 3]),
        (lambda: list(Item.objects.order_by("-pk")), [3, 2, 1]),
    ],
    ids=["ordered", "sliced", "union", "a join that repeats rows", "instances"],
)
def test_what_start_may_return(items, monkeypatch, start, expected):
    items(3)
    monkeypatch.setattr(Touch, "start", lambda self, ctx: start())
    run("touch")
    run("touch", selection=Selection.matching(Item.objects.exclude(pk=3)))
    assert scopes() == [expected, [key for key in expected if key != 3]]


def test_keys_need_not_be_records():
    result = run("count", params={"up_to": 100}, scope_size=7)
    assert result.totals == {"sum": {"": 5050 - 13}}
    assert errors(result) == {"{'number': 13}": "It is unlucky."}


def test_a_key_is_known_again_after_being_stored():
    key = uuid.uuid4()
    assert identity(key) == identity(str(key))
    assert identity((1, datetime.date(2026, 1, 1))) == identity([1, "2026-01-01"]) != identity('[1, "2026-01-01"]')


@pytest.mark.parametrize("selection", [Selection.everything(), Selection.named(range(8, 0, -1))], ids=["all", "named"])
def test_records_that_belong_together_stay_together(items, selection):
    items(8, {4: "reject", 6: "reject", 7: "bug"})
    Item.objects.filter(pk__in=[2, 4, 6]).update(team=1)
    Item.objects.filter(pk__in=[3, 7]).update(team=2)
    result = run("touch_teams", selection=selection, scope_size=2, allow_faults=True)
    assert scopes() == [[1, 5], [8], [2, 4, 6], [3, 7], [4, 6]]
    assert set(errors(result)) == {"item-3", "item-4", "item-6", "item-7"}


def test_halving_never_parts_a_group(items):
    items(4, {1: "bug"})
    Item.objects.filter(pk__gt=1).update(team=1)
    run("touch_teams", selection=Selection.everything(), allow_faults=True)
    assert scopes() == [[1, 2, 3, 4], [1], [2, 3, 4]]


def test_a_run_in_which_everything_hits_a_bug_stops_early(items):
    items(500, dict.fromkeys(range(1, 501), "bug"))
    result = run("touch", scope_size=1, allow_faults=True)
    assert (result.status, counts(result)) == ("failed", (0, 0, 50, 450))
    assert "a bug" in result.message
    assert calls("finish")[0]["status"] == "failed"


def test_a_run_in_which_everything_is_rejected_completes(items):
    items(60, dict.fromkeys(range(1, 61), "reject"))
    assert run("touch").status == "completed"


def test_a_run_past_the_limit_of_records_does_nothing(items):
    items(11)
    Limits.objects.update_or_create(id=1, defaults={"max_records": 10})
    for result in run("touch"), run("count", params={"up_to": 10**12}):
        assert (result.status, result.chunk_count) == ("failed", 0)
        assert "limit of 10 records" in result.message
    assert run("count", params={"up_to": 10}).status == "completed"


def test_the_scope_of_a_queryset_is_capped(items, monkeypatch):
    monkeypatch.setattr(Count, "start", lambda self, ctx: Item.objects.all())
    assert run("count", scope_size=5000).scope_size == 2000


def test_a_start_that_raises_fails_the_run(items):
    result = run("touch", params={"in_start": "bug"}, allow_faults=True)
    assert (result.status, result.message) == ("failed", "The run could not start: ZeroDivisionError: a bug")
    assert result.is_finished


def test_a_finish_that_raises_fails_the_run_but_keeps_its_work(items):
    items(3)
    result = run("touch", params={"in_finish": "bug", "follow": True}, allow_faults=True)
    assert (result.status, result.succeeded, done()) == ("failed", 3, [1, 2, 3])
    assert (Run.objects.count(), len(calls("finish"))) == (1, 1)


def test_a_report_on_a_stranger_is_a_bug(items, monkeypatch):
    items(1)
    monkeypatch.setattr(Touch, "execute", lambda self, ctx, keys: ctx.skip(99))
    assert "not one of its keys" in errors(run("touch", allow_faults=True))["item-1"]


def test_a_failure_is_logged_even_if_the_record_cannot_be_named(items, monkeypatch):
    items(1)
    monkeypatch.setattr(Touch, "execute", lambda self, ctx, keys: ctx.reject(keys[0], "nul \0"))
    monkeypatch.setattr(Touch, "describe", lambda self, keys: connection.cursor().execute("SELECT 1/0"))
    assert errors(run("touch")) == {"1": "nul \\0"}


@pytest.mark.parametrize("process", ["touch", "send"])
def test_a_preview_changes_nothing(items, monkeypatch, process):
    items(5)
    monkeypatch.setattr(Touch, "start", lambda self, ctx: Item.objects.update(followed=1) and Item.objects.all())
    assert run(process, preview=True, params={"follow": True}).succeeded == 5
    assert (done(), Item.objects.filter(followed=1).count(), Run.objects.count()) == ([], 0, 1)


def test_a_preview_reports_what_the_run_then_does(items):
    items(25, {3: "reject", 4: "skip", 11: "orphan"})
    preview, real = run("touch", preview=True, allow_faults=True), run("touch", allow_faults=True)
    assert (preview.summary, errors(preview)) == (real.summary, errors(real))
    assert real.failed == 2


def test_the_engine_adds_a_fixed_number_of_queries_to_a_chunk(items, monkeypatch):
    def queries(scope):
        with CaptureQueriesContext(connection) as captured:
            run("touch", scope_size=scope)
        return len(captured)

    items(200)
    monkeypatch.setattr(Touch, "execute", lambda self, ctx, keys: None)
    monkeypatch.setattr("background.engine.task.TURN_SECONDS", 60)
    queries(200)
    assert (queries(20) - queries(200)) / 9 <= 7
