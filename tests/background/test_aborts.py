"""An abort at each point of a run's life."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from background import runs
from background.errors import Refused
from background.models import Run, Status, Transition
from background.selection import Selection
from tests.background.helpers import abort_during, limit, open_gate, submit, times_done
from tests.engine import drain, eventually, run
from tests.sample.jobs import calls
from tests.sample.models import Item


def test_no_transition_leaves_a_status_that_decides_the_run():
    run = submit()
    for status in Status.COMPLETED, Status.FAILED, Status.ABORTED:
        run.status = status
        run.save()
        assert not any(run.move(each) or Run.objects.move(each) for each in Transition)


def test_abort_racing_with_admission():
    limit(concurrent_runs=1)
    _, holding = submit("count"), submit()
    runs.abort(holding)
    drain()
    assert (runs.admit(), calls("start"), [call["status"] for call in calls("finish")]) == ([], [], ["aborted"])


def test_abort_while_queued_finishes_the_run_which_cannot_then_be_retried(items):
    items(3)
    aborted = submit(params={"follow": True}, selection=Selection.everything())
    runs.abort(aborted)
    drain()
    assert (calls("start"), calls("finish")[0]["status"], Run.objects.count()) == ([], "aborted", 1)
    with pytest.raises(Refused, match="never selected"):
        runs.retry(aborted)


def test_abort_of_a_queued_retry_leaves_the_same_records_to_retry(items):
    items(2, {1: "reject"})
    retry = runs.retry(run("touch"))
    runs.abort(retry)
    drain()
    Item.objects.update(trouble="")
    Item.objects.create(name="newcomer")
    runs.retry(retry)
    drain()
    assert times_done() == {1: 2, 0: 1}


def test_abort_between_chunks_still_follows_up_what_committed(items, monkeypatch):
    items(30)
    abort_during(monkeypatch, "execute", call=2)
    aborted = run("touch", params={"follow": True})
    assert (aborted.status, aborted.succeeded, aborted.not_reached) == ("aborted", 20, 10)
    assert Item.objects.filter(followed=1).count() == 20


def test_abort_racing_with_the_second_pass(items, monkeypatch):
    items(3, {2: "reject once"})
    abort_during(monkeypatch, "execute")
    aborted = run("touch")
    assert (aborted.succeeded, aborted.failed, aborted.not_reached) == (2, 0, 1)
    runs.retry(aborted)
    drain()
    assert times_done() == {1: 3}


def test_abort_racing_with_a_fault_stays_an_abort(items, monkeypatch):
    aborted = submit(params={"in_finish": "bug"})
    runs.abort(aborted)
    drain()
    aborted.refresh_from_db()
    assert (aborted.status, aborted.is_finished, aborted.finish_failed) == ("aborted", True, True)


def test_abort_racing_with_another_abort():
    stale = submit()
    runs.abort(Run.objects.get())
    with pytest.raises(Refused, match="already aborted"):
        runs.abort(stale)
    assert stale.log.count() == 1


def test_abort_racing_with_start(items, workers):
    items(5)
    run = submit(params={"in_start": "gate", "follow": True})
    eventually(lambda: calls("start"))
    runs.abort(run)
    open_gate()
    workers.wait(run)
    assert (run.status, run.not_reached, len(calls("finish")), Run.objects.count()) == ("aborted", 5, 1, 1)


def test_abort_racing_with_the_last_chunk(items, workers):
    items(20, {20: "gate"})
    run = submit(params={"follow": True})
    eventually(lambda: len(calls("execute")) == 2)
    runs.abort(run)
    probe = submit("count")  # Its end shows that the idle worker has had the abort's message.
    eventually(Run.objects.filter(pk=probe.id, status="completed").exists)
    assert calls("finish") == []
    open_gate()
    workers.wait(run)
    assert [(call["status"], call["succeeded"]) for call in calls("finish")] == [("aborted", 20)]
    assert (run.status, run.follow_ons.count()) == ("aborted", 1)


def test_abort_racing_with_finish(items, workers):
    items(1)
    run = submit(params={"in_finish": "gate", "follow": True}, selection=Selection.named([1]))
    eventually(lambda: calls("finish"))
    with ThreadPoolExecutor(1) as elsewhere:
        aborting = elsewhere.submit(runs.abort, run)
        eventually(aborting.running)
        open_gate()
        elsewhere.submit(lambda: connection.close())
        with pytest.raises(Refused, match="already completed"):
            aborting.result()
    workers.wait(run)
    assert (run.status, run.follow_ons.count()) == ("completed", 1)
