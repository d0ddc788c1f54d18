"""Background Settings, limits and routines."""

from datetime import timedelta

import pytest
from django.utils import timezone

from background import runs
from background.models import Limits, ProcessSettings, Routine, RoutineRun, SettingChange
from background.process import public_processes
from tests.admin.visitors import find, send, sign_in, text
from tests.billing import office
from tests.engine import DATE, drain

SETTINGS = "/admin/background/processsettings/"


def row(process):
    return ProcessSettings.objects.get(process=process)


def changes():
    return list(SettingChange.objects.order_by("id").values_list("who", "subject", "setting", "before", "after"))


def routine_page(name):
    return f"/admin/background/routine/{Routine.objects.get(name=name).pk}/change/"


def test_one_screen_holds_every_process_with_only_its_modes(administrator):
    page = administrator.get(SETTINGS)
    for process in public_processes():
        assert find(page, f"//select[@name='{process.name}-mode']/option/@value") == list(process.modes)


def test_saving_records_who_and_warns_of_sizes_that_do_not_fit(administrator):
    ProcessSettings.objects.filter(process="billing").update(scope_size=200, queue_size=7)
    warned = administrator.get(send(administrator.get(SETTINGS), billing__scope_size=50).url)
    assert (row("billing").scope_size, row("billing").queue_size) == (50, 7)
    assert changes() == [("administrator", "Billing", "scope_size", "200", "50")]
    assert "each chain will be one chunk of 7 records" in text(warned)


@pytest.mark.parametrize(
    ("wrong", "complaint"),
    [
        ({"amend_prices__mode": "batch"}, "batch is not one of the available choices"),
        ({"billing__scope_size": 2001}, "A scope holds at most 2,000 records."),
        ({"billing__queue_size": 0}, "greater than or equal to 1"),
        ({"billing__queue_size": 10**12}, "less than or equal to"),
    ],
)
def test_one_bad_value_saves_nothing(administrator, wrong, complaint):
    assert complaint in text(send(administrator.get(SETTINGS), expire_contract__scope_size=3, **wrong))
    assert changes() == []


def test_a_clerk_sees_the_settings_but_cannot_change_them(administrator, clerk):
    page = administrator.get(SETTINGS)
    page.client = clerk
    assert send(page, billing__scope_size=5).status_code == 403
    assert not find(clerk.get(SETTINGS), "//input[@type='number'][not(@disabled)]")


def test_the_plan_is_for_unsaved_values_and_rates_are_those_measured(administrator):
    for number in range(4):
        office.contract(f"C{number}")
    run = office.do("activate_contracts", DATE, how={"scope_size": 3, "queue_size": 9})
    values = {"billing-mode": "queueable", "billing-scope_size": 1, "billing-queue_size": 2}
    assert "2 chains of 2 chunks" in administrator.get(f"{SETTINGS}{row('billing').pk}/plan/", values).text
    assert changes() == []
    assert f"{run.rate:,.0f}/s queueable 3 / 9" in text(administrator.get(SETTINGS), "activate_contracts")


def test_limits_and_name_templates_are_checked_and_recorded(administrator):
    send(administrator.get("/admin/background/limits/", follow=True), concurrent_runs=2)
    assert Limits.current().concurrent_runs == 2
    page = administrator.get(f"{SETTINGS}{row('billing').pk}/change/")
    assert "every run the same name" in text(send(page, name_template="Billing"))
    send(page, name_template="Billing {id}")
    assert [change[2] for change in changes()] == ["concurrent_runs", "name_template"]


def test_steps_are_edited_with_their_parameters_reordered_and_recorded(administrator):
    kept = ["billing", "expire_contract", "renew_contracts"]
    Routine.objects.get(name="end_of_day").steps.exclude(process__in=kept).delete()
    page = administrator.get(routine_page("end_of_day"))
    added = {"steps__TOTAL_FORMS": 4, "steps__3__process": "amend_prices", "steps__3__select_all": "on"}
    choices = {"steps__3__params__amend_prices__rounding": "whole"}
    choices["steps__3__params__amend_prices__timing"] = "next_period"
    assert "percent: This field is required." in text(send(page, **added, **choices))
    edits = {"steps__0__position": 9, "steps__1__DELETE": "on", "steps__2__params__renew_contracts__days": 45}
    response = send(page, **added, **choices, **edits, steps__3__params__amend_prices__percent="2.5", enabled="on")
    assert response.status_code == 302
    routine = Routine.objects.get(name="end_of_day")
    steps = list(routine.steps.all())
    assert [step.process for step in steps] == ["renew_contracts", "billing", "amend_prices"]
    assert (steps[0].params["days"], steps[2].params["percent"]) == (45, "2.5")
    assert timedelta(0) < routine.next_due - timezone.make_naive(timezone.now()) <= timedelta(days=1)
    assert [change[2] for change in changes()] == ["enabled", "steps"]


def test_a_routine_is_saved_unchanged_without_a_trace_and_needs_a_schedule_to_be_on(administrator):
    for name in ("start_of_day", "end_of_day", "end_of_month"):
        assert send(administrator.get(routine_page(name))).status_code == 302
    page = administrator.get(routine_page("end_of_day"))
    assert "needs a time of day or a cron schedule" in text(send(page, enabled="on", time_of_day=""))
    assert changes() == []


def test_a_routine_is_no_way_round_the_permission_of_a_process(db):
    planner = sign_in(permissions=["change_routine", "run_billing"])
    tampered = {"label": "x", "enabled": "on", "time_of_day": "1:00", "steps-TOTAL_FORMS": 0, "steps-INITIAL_FORMS": 0}
    assert planner.post(routine_page("end_of_day"), tampered).status_code == 403
    Routine.objects.create(name="own", label="Own").steps.create(process="billing")
    assert "You may not run this" in text(send(planner.get(routine_page("own")), steps__0__process="expire_contract"))
    assert planner.post(routine_page("end_of_day").replace("change", "run"), {"date": DATE}).status_code == 403
    assert not Routine.objects.filter(enabled=True).exists()


def test_a_routine_runs_by_hand_once_a_date_and_is_resumed_after_a_failure(clerk):
    office.active()
    page = clerk.get(routine_page("end_of_day").replace("change", "run"))
    assert "is in the future" in text(send(page, date="2199-01-01"))
    url = send(page, date=DATE).url
    assert send(page, date=DATE).url == url
    runs.abort(RoutineRun.objects.get().step_run)
    drain()
    assert send(clerk.get(url), date=DATE).url == url
    drain()
    assert "End of Day Completed" in text(clerk.get(url))
    assert office.documents() == ["invoice 100"]


def test_adding_and_deleting_a_routine_is_on_record_with_all_its_values(administrator):
    step = {"steps__TOTAL_FORMS": 1, "steps__0__process": "generate_schedules"}
    step["steps__0__params__generate_schedules__months"] = 3
    send(administrator.get("/admin/background/routine/add/"), name="own", label="Own", cron="0 1 * * 1", **step)
    administrator.post(routine_page("own").replace("change", "delete"), {"post": "yes"})
    values = {"name": "own", "label": "Own", "enabled": "False", "cron": "0 1 * * 1", "closes_date": "False"}
    values["steps"] = "Generate Schedules (Months: 3)"
    added = [("administrator", "Own", setting, "", value) for setting, value in values.items()]
    assert changes() == [*added, *((*change[:3], change[4], "") for change in added)]
