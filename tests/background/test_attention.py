"""What is left for a person."""

import datetime

import pytest

from background import Selection, attention, runs
from background.models import Failure, Run
from background.purge import purge
from tests.background.helpers import abort_during, by_hand, in_days, make_routine, submit
from tests.engine import DATE, drain, run
from tests.sample.models import Item

LATER = DATE + datetime.timedelta(days=30)


def failed():
    return sorted(attention.failed_records().values_list("process", "record", "since"))


def test_a_record_is_listed_once_a_process_from_its_first_failure_until_it_is_mended(items):
    items(3, {1: "reject", 2: "bug"})
    run("touch", preview=True, allow_faults=True)
    assert failed() == []
    run("touch", allow_faults=True)
    latest = run("touch", LATER, allow_faults=True)
    run("touch_teams", LATER, selection=Selection.named([1]))
    assert failed() == [("touch", "item-1", DATE), ("touch", "item-2", DATE), ("touch_teams", "item-1", LATER)]
    failure = attention.failed_records().get(process="touch", key="1")
    assert (failure.message, failure.run) == ("It is not ready.", latest)
    Item.objects.update(trouble="")
    run("touch", selection=Selection.named([2]))
    assert [row[:2] for row in failed()] == [("touch", "item-1"), ("touch_teams", "item-1")]


def test_a_failure_outlasts_its_log_but_not_the_records_eligibility(items):
    items(2, {1: "reject", 2: "reject"})
    run("touch")
    run("count", params={"up_to": 13})
    Item.objects.filter(pk=2).update(eligible=False)
    expected = [("count", "{'number': 13}", DATE), ("touch", "item-1", DATE)]
    assert failed() == expected
    purge(in_days(400))
    assert (failed(), Failure.objects.count(), Run.objects.filter(purged_at=None).count()) == (expected, 2, 0)


def test_naming_a_record_that_the_process_does_not_apply_to_leaves_nothing_to_mend(items):
    items(1, eligible=False)
    assert (run("touch", selection=Selection.named([1])).failed, Failure.objects.count()) == (1, 0)


def test_dismissing_a_run_takes_its_failures_off_the_list(items):
    items(1, {1: "reject"})
    result = run("touch")
    runs.dismiss(result)
    assert (failed(), "dismissed by command" in result.log.last().message) == ([], True)


@pytest.fixture
def aborted(items, monkeypatch):
    items(30)
    abort_during(monkeypatch, "execute")
    return run("touch")


@pytest.mark.parametrize(
    "mend",
    [
        runs.retry,
        runs.dismiss,
        lambda aborted: run("touch", LATER),
        lambda aborted: Item.objects.filter(done=0).update(eligible=False),
    ],
    ids=["retried", "dismissed", "done over", "no longer eligible"],
)
def test_a_stopped_run_is_listed_and_kept_while_its_work_is_left(aborted, mend):
    purge(in_days(400))
    assert attention.unfinished_runs() == [aborted]
    mend(aborted)
    drain()
    assert attention.unfinished_runs() == []
    purge(in_days(400))
    assert Run.objects.get(pk=aborted.pk).purged_at


def test_a_later_run_that_may_have_taken_other_records_does_not_make_up_for_it(aborted):
    run("touch", params={"pause": 0.001})
    run("touch", selection=Selection.named([30]))
    run("touch", DATE - datetime.timedelta(days=1))
    by_hand(make_routine("night", "touch"))
    assert attention.unfinished_runs() == [aborted]


def test_a_run_that_never_selected_and_one_that_lost_its_follow_on_are_listed(items):
    items(1)
    never = submit("count")
    runs.abort(never)
    lost = run("touch", params={"in_finish": "bug"}, allow_faults=True)
    run("touch", preview=True, params={"in_start": "bug"}, allow_faults=True)
    assert attention.unfinished_runs() == [never, lost]
    run("count")
    assert attention.unfinished_runs() == [lost]
