"""What the first release stored of runs and routines means the same after its migration."""

from importlib import import_module

from django.db import connection

from background import attention, runs
from background.models import Failure, Routine, RoutineRun, Run, SettingChange
from tests.background.helpers import abort_during, by_hand, make_routine, processes, times_done
from tests.engine import drain, run
from tests.sample.models import Item


def migrate_as_if_released():
    (operation,) = import_module("background.migrations.0004_stored_runs").Migration.operations
    with connection.cursor() as cursor:
        for statement in operation.reverse_sql, *operation.sql:
            cursor.execute(statement)


def test_a_step_that_was_retried_outside_its_routine_is_not_done_again(items, monkeypatch):
    items(30)
    abort_during(monkeypatch, "execute")
    stopped = by_hand(make_routine("night", "count", "touch", "follow"))
    runs.submit("touch", date=stopped.date, retry_of=stopped.step_run)
    drain()
    migrate_as_if_released()
    assert by_hand(stopped.routine).status == "completed"
    assert (processes(), times_done()) == (["count", "touch", "touch", "follow"], {1: 30})


def test_a_step_that_was_refused_is_not_taken_for_done():
    stopped = by_hand(make_routine("night", "count", "touch_teams"))
    RoutineRun.objects.update(step_run=Run.objects.get())
    migrate_as_if_released()
    stopped.routine.steps.update(select_all=True)
    assert (by_hand(stopped.routine).status, processes()) == ("completed", ["count", "touch_teams"])


def test_failures_that_nothing_has_taken_up_are_listed(items):
    items(3, {1: "reject", 2: "reject"})
    run("touch")
    Item.objects.filter(pk=1).update(trouble="")
    run("touch")
    before = list(Failure.objects.values("process", "key", "record", "message", "run"))
    migrate_as_if_released()
    assert list(attention.failed_records().values(*before[0])) == before
    assert [failure["record"] for failure in before] == ["item-2"]


def test_only_a_routine_with_no_change_on_record_counts_as_shipped():
    make_routine("kept"), make_routine("edited")
    SettingChange.objects.create(subject="edited", setting="steps")
    migrate_as_if_released()
    assert [Routine.objects.get(name=name).as_shipped for name in ("kept", "edited")] == [True, False]
