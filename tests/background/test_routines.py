from datetime import UTC, date, datetime, time, timedelta

import pytest
from django.core.exceptions import ValidationError
from django.utils import timezone

from background import routines
from background.configuration import save_changes
from background.errors import Refused
from background.install import install
from background.models import Routine, RoutineRun, RoutineStep, Run
from tests.background.helpers import configure, make_routine
from tests.engine import DATE, drain
from tests.sample.jobs import Follow


def by_hand(routine, day=DATE):
    routine_run = routines.start(routine, date=day, today=date(2026, 6, 1))
    drain()
    routine_run.refresh_from_db()
    return routine_run


def tick(*moment):
    while routines.start_due(datetime(*moment, tzinfo=UTC)):
        drain()


def history():
    return [str(routine_run) for routine_run in RoutineRun.objects.order_by("id")]


def processes():
    return list(Run.objects.order_by("created_at").values_list("process", flat=True))


def test_the_shipped_routines_are_filled_in_valid_and_off():
    install()
    shipped = Routine.objects.all()
    assert [routine.name for routine in shipped] == ["start_of_day", "end_of_day", "end_of_month"]
    for routine in shipped:
        routine.full_clean()
        assert (routine.enabled, routine.steps.count()) == (False, 3)
    tick(2030, 1, 1)
    assert history() == []


def test_steps_run_in_order_after_follow_ons_and_despite_failed_records(items):
    items(2, {1: "reject"})
    assert by_hand(make_routine("night", ("touch", {"follow": True}), "count")).status == "completed"
    assert processes() == ["touch", "follow", "count"]
    assert Run.objects.get(process="count").created_at >= Run.objects.get(process="follow").finished_at
    assert set(Run.objects.values_list("date", flat=True)) == {DATE}


def test_a_routine_runs_once_a_date_and_never_ahead():
    routine = make_routine("night", "count")
    by_hand(routine)
    with pytest.raises(Refused, match="already completed"):
        by_hand(routine)
    with pytest.raises(Refused, match="future"):
        by_hand(routine, date(2026, 6, 2))


def test_a_failed_step_stops_the_routine_and_it_resumes_there():
    routine = make_routine("night", "count", ("touch", {"in_start": "bug"}), "follow", closes_date=True)
    stopped = by_hand(routine)
    assert (stopped.status, processes()) == ("failed", ["count", "touch"])
    assert "a bug" in stopped.log
    assert routines.open_date(date(2026, 6, 1)) == date(2026, 6, 1)
    routine.steps.update(params={})
    assert by_hand(routine).status == "completed"
    assert processes() == ["count", "touch", "touch", "follow"]
    assert routines.open_date(date(2026, 6, 1)) == date(2026, 1, 2)
    assert routines.open_date(DATE) == DATE


def test_a_step_that_is_off_is_skipped_and_one_that_is_refused_stops():
    configure(Follow, enabled=False)
    result = by_hand(make_routine("night", "follow", "count", "touch_teams", "count"))
    assert (result.status, processes()) == ("failed", ["count"])
    assert "Skipped follow" in result.log
    assert "needs a selection" in result.log


def test_missed_days_are_caught_up_in_order_and_never_ahead():
    on = {"enabled": True, "next_date": date(2026, 1, 30)}
    make_routine("month", "count", cron="30 23 L * *", **on)
    make_routine("close", "count", time_of_day=time(23), closes_date=True, **on)
    make_routine("open", "count", time_of_day=time(1), **on)
    tick(2026, 2, 1, 22, 59)
    assert history() == [
        "open 2026-01-30",
        "close 2026-01-30",
        "open 2026-01-31",
        "close 2026-01-31",
        "month 2026-01-31",
        "open 2026-02-01",
    ]


def test_one_routine_runs_at_a_time_however_many_clusters_tick():
    make_routine("night", "count", time_of_day=time(1), enabled=True, next_date=DATE)
    for _ in range(3):
        routines.start_due(datetime(2026, 1, 5, tzinfo=UTC))
    assert history() == ["night 2026-01-01"]


def test_a_date_that_failed_to_close_holds_back_the_next():
    closing = make_routine("close", ("touch", {"in_start": "bug"}), time_of_day=time(23), closes_date=True)
    make_routine("open", "count", time_of_day=time(1))
    Routine.objects.filter(name__in=["close", "open"]).update(enabled=True, next_date=DATE)
    tick(2026, 1, 2, 12)
    assert history() == ["open 2026-01-01", "close 2026-01-01"]
    closing.steps.update(params={})
    by_hand(closing)
    tick(2026, 1, 2, 12)
    assert history()[2:] == ["open 2026-01-02"]


@pytest.mark.parametrize("day", [date(2026, 3, 29), date(2026, 10, 25)], ids=["spring", "autumn"])
@pytest.mark.parametrize("schedule", [{"time_of_day": time(2, 30)}, {"cron": "30 2 * * *"}], ids=["time", "cron"])
def test_a_clock_change_neither_doubles_nor_drops_a_run(day, schedule):
    make_routine("night", "count", enabled=True, next_date=day, **schedule)
    with timezone.override("Europe/Berlin"):
        tick(day.year, day.month, day.day, 0, 15)
        assert history() == []
        for hour in range(4):
            tick(day.year, day.month, day.day, hour, 45)
    assert history() == [f"night {day}"]


def test_days_on_which_a_routine_was_off_are_not_caught_up():
    routine = make_routine("night", "count", time_of_day=time(0), next_date=timezone.localdate() - timedelta(days=9))
    routine.enabled = True
    save_changes(routine, who="test")
    tick(*timezone.localdate().timetuple()[:3], 12)
    assert history() == [f"night {timezone.localdate()}"]


@pytest.mark.parametrize(
    "row",
    [
        Routine(name="r", label="R", cron="61 * * * *"),
        Routine(name="r", label="R", cron="0 0 30 2 *"),
        Routine(name="r", label="R", cron="0 0 * *"),
        Routine(name="r", label="R", cron="0 0 * * *", time_of_day=time(1)),
        Routine(name="r", label="R", enabled=True),
        RoutineStep(process="hidden"),
        RoutineStep(process="touch", params={"pause": "long"}),
        RoutineStep(process="touch", params=[1]),
        RoutineStep(process="touch_teams"),
    ],
)
def test_a_routine_that_could_not_run_cannot_be_saved(row):
    with pytest.raises(ValidationError):
        row.full_clean(exclude=["routine"])
