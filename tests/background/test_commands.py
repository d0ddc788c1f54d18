import errno
import io
import json
from subprocess import PIPE

import pytest
from django.core.management import CommandError, call_command

from background.models import Limits, ProcessSettings, Run, SettingChange
from benchmarks.scratch import process_table
from tests.background.helpers import make_routine
from tests.calendar import on
from tests.engine import drain, eventually, launch
from tests.sample.jobs import calls, folder
from tests.sample.models import Item


@pytest.fixture
def command(monkeypatch):
    """Call a command in this process, working the queue where it would wait. Returns (exit code, out, err)."""
    monkeypatch.setattr("background.management.waiting.wait_for", lambda runs: drain())

    def call(*arguments):
        out, err = io.StringIO(), io.StringIO()
        try:
            call_command(*arguments, stdout=out, stderr=err)
        except CommandError as error:
            return error.returncode, out.getvalue(), err.getvalue() + str(error)
        return 0, out.getvalue(), err.getvalue()

    return call


def test_exit_codes_and_the_way_from_a_failure_to_a_clean_retry(command, items):
    items(3, {2: "reject"})
    code, out, _ = command("run_process", "touch", "--name", "first", "--date", "2026-02-03")
    assert code == 3
    assert "Error: item-2: It is not ready." in out
    assert "value: 0.20 EUR" in out
    assert "error   item-2: It is not ready." in command("runs", "show", "first")[1]
    Item.objects.update(trouble="")
    code, out, _ = command("runs", "retry", "first", "--json")
    assert (code, json.loads(out)["succeeded"], json.loads(out)["date"]) == (0, 1, "2026-02-03")
    assert json.loads(command("runs", "show", "first", "--json")[1])["retried_by"] == json.loads(out)["id"]
    assert command("run_process", "touch", "--param", "in_start=bug")[0] == 1
    assert len(command("runs", "list")[1].splitlines()) == 4
    assert len(json.loads(command("runs", "list", "--status", "failed", "--json")[1])) == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("run_process hidden", "no process named"),
        ("run_process count --item a", "does not take --item"),
        ("run_process count --mode batch", "only in queueable"),
        ("run_process touch --all --item a", "not both"),
        ("run_process touch_teams", "--all"),
        ("run_process touch --param pause=1 --param pause=2", "given twice"),
        ("run_process touch --date 0001-01-01", "1900 to 2199"),
        ("run_process touch --date 9999-12-31", "1900 to 2199"),
        ("run_process touch --param pause=\udcff", "not valid text"),
        ("runs show \udcff", "not valid text"),
        ("background_settings touch --name-template {id}\a", "one line"),
        ("background_settings touch --name-template " + "{id}" * 6, "at most 200"),
        ("runs show nothing", "No run has"),
        ("run_process touch --date 2172-10-01", "days ahead"),
        ("run_routine nothing", "no routine named"),
        ("background_settings count --mode batch", "only in queueable"),
        ("background_settings hidden", "no process named"),
        ("background_settings touch --recipients nobody", "valid email"),
        ("background_settings --scope-size 5", "Name the process"),
        ("background_settings touch --log-days 5", "all processes"),
    ],
)
def test_refusals(command, arguments, words):
    code, out, err = command(*arguments.split())
    assert (code, out, Run.objects.count(), SettingChange.objects.count()) == (2, "", 0, 0)
    assert words in err


@pytest.mark.parametrize("number", ["0", "-1", "1.5", "9" * 30])
def test_a_number_out_of_range_is_a_usage_error(command, number):
    assert "not a whole number from 1" in command("runs", "list", f"--limit={number}")[2]


def test_no_wait_then_abort_then_retry(command, items):
    items(2)
    code, out, err = command("run_process", "touch", "--no-wait", "--item", "item-2")
    assert (code, Run.objects.get(pk=out.strip()).status) == (0, "queued")
    assert "no worker is alive" in err
    assert command("runs", "abort", out.strip())[0] == 0
    code, _, err = command("runs", "retry", out.strip())
    assert (code, "never selected" in err, Item.objects.filter(done=1).exists()) == (2, True, False)
    assert [command("runs", "dismiss", out.strip())[0] for _ in range(2)] == [0, 2]


def test_a_retry_waits_for_the_routine_that_it_sets_going(command, items):
    items(2, {1: "bug", 2: "bug"})
    make_routine("night", "touch", "count")
    assert command("run_routine", "night")[0] == 1
    assert "`run_routine night --date " in command("routines", "list")[1]
    Item.objects.update(trouble="")
    code, out, _ = command("runs", "retry", str(Run.objects.get().pk))
    assert (code, "Count for" in out) == (0, True)


def test_a_long_catch_up_is_decided_by_command(command):
    routine = make_routine("night", "count", time_of_day="01:00", enabled=True, next_date="2026-01-01")
    assert "routines catch-up" in command("routines", "list")[1]
    assert [command("routines", action)[0] for action in ("skip-missed", "catch-up")] == [0, 2]
    assert str(SettingChange.objects.get()).startswith(f"{routine}: next_date from '2026-01-01'")


def test_warnings_about_records_are_in_the_summary(command, items):
    items(3, {2: "warn", 3: "warn"})
    command("run_process", "touch", "--no-wait")
    drain()
    code, out, _ = command("runs", "show", str(Run.objects.get().pk))
    assert code == 0
    assert "  Warning: item-2 and 1 more: It looks odd." in out.splitlines()


def test_settings_are_set_warned_about_and_put_on_record(command):
    code, _, err = command("background_settings", "touch", "--mode", "queueable", "--queue-size", "5")
    assert (code, ProcessSettings.objects.get(process="touch").queue_size) == (0, 5)
    assert "each chain will be one chunk of 5 records" in err
    change = SettingChange.objects.get(setting="queue_size")
    assert (change.before, change.after, change.who.startswith("command")) == ("20", "5", True)
    _, out, _ = command("background_settings", "--concurrent-runs", "2")
    assert (Limits.current().concurrent_runs, "touch_teams" in out, "hidden" in out) == (2, True, False)


def test_run_routine(command):
    routine = make_routine("night", ("count", {"up_to": 13}), ("touch", {"in_start": "bug"}), closes_date=True)
    assert command("run_routine", "night", "--date", "2026-01-01")[0] == 1
    routine.steps.filter(process="touch").update(params={})
    assert command("run_routine", "night", "--date", "2026-01-01")[0] == 0
    assert command("run_routine", "night", "--date", "2026-01-01")[0] == 2
    code, out, _ = command("run_routine", "night")
    assert (code, out.splitlines()[-1]) == (3, "night 2026-01-02: completed")


def test_a_command_takes_over_when_the_one_whose_workers_it_used_ends(transactional_db, items):
    items(40)
    first = launch("run_process", "touch", "--item=item-1", "--param=in_finish=gate", stdout=PIPE, stderr=PIPE)
    eventually(lambda: calls("finish"))
    second = launch("run_process", "touch", "--scope-size=1", "--param=pause=0.05", "--param=follow=yes", stdout=PIPE)
    eventually(lambda: len(calls("execute")) > 2)
    (folder() / "gate").touch()
    assert first.communicate(timeout=30)[1] == ""
    assert Run.objects.unfinished().exists()
    assert "Follow for" in second.communicate(timeout=30)[0]
    assert (first.returncode, second.returncode, Item.objects.filter(followed=1).count()) == (0, 0, 40)
    assert sorted(Item.objects.values_list("done", flat=True)) == [1] * 39 + [2]
    assert not {call["pid"] for call in calls("execute")} & process_table().keys()


def test_a_routine_takes_dates_in_any_order_once_each(command):
    make_routine("night", "count", closes_date=True)
    with on("2026-03-01"):
        assert command("run_routine", "night", "--date", "2026-03-01")[0] == 0
        code, _, err = command("run_routine", "night", "--date", "2026-03-02")
    assert (code, "in the future" in err) == (2, True)
    codes = [command("run_routine", "night", "--date", day)[0] for day in ("2026-01-05", "2026-03-01", "0001-01-01")]
    assert codes == [0, 2, 2]
    assert "2026-03-02: completed" in command("run_routine", "night")[1]


def test_a_full_disk_is_one_line(db):
    class FullDisk(io.StringIO):
        def write(self, text):
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(CommandError, match="Cannot finish writing: No space left"):
        call_command("runs", "list", stdout=FullDisk())
