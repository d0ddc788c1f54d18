"""Runs processes from tests: in this process for speed, or on real supervised workers."""

import datetime
import os
import pydoc
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import quote

from django.conf import settings
from django.db import connection
from django_q.brokers import get_broker
from django_q.signing import SignedPackage

from background import summary_mail
from background.models import Run
from background.runs import submit
from background.workers.heartbeat import live_clusters
from benchmarks.scratch import cluster_pids
from tests.calendar import not_before

ROOT = Path(__file__).resolve().parent.parent
DATE = datetime.date(2026, 1, 1)


def run(process_name, date=DATE, *, allow_faults=False, **options):
    """Submit a run, and work it and its follow-ons to the end. A bug in a hook fails the test with its traceback."""
    if isinstance(date, str):
        date = datetime.date.fromisoformat(date)
    with not_before(date):
        submitted = submit(process_name, date=date, **options)
        drain()
    if not allow_faults:
        for member in Run.objects.family(submitted):
            fault = member.log.exclude(traceback="").first()
            assert fault is None, f"{fault}\n{fault.traceback}"
    submitted.refresh_from_db()
    return submitted


def drain():
    """Do what a django-q2 worker does with each message, until the queue is empty, and mail the summaries."""
    while messages := get_broker().take():
        task = SignedPackage.loads(messages[0][1])
        pydoc.locate(task["func"])(*task["args"])
    summary_mail.send_due()


def errors(run):
    """The run's failed records, as {name: message}."""
    return dict(run.log.filter(level="error").exclude(record="").values_list("record", "message"))


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def command_environment(**more):
    """The environment in which manage.py uses the test database."""
    database = connection.settings_dict
    user, password, host = (quote(str(database[part] or ""), safe="") for part in ("USER", "PASSWORD", "HOST"))
    port = f":{database['PORT']}" if database["PORT"] else ""
    url = f"postgres://{user}:{password}@{host}{port}/{database['NAME']}"
    return {**os.environ, "DATABASE_URL": url, "SECRET_KEY": settings.SECRET_KEY, **more}


def launch(*arguments, environment=None, **popen):
    """Start manage.py on the test database, in a process group of its own."""
    command = [sys.executable, str(ROOT / "manage.py"), *arguments]
    env = command_environment(**(environment or {}))
    return subprocess.Popen(command, env=env, cwd=ROOT, text=True, start_new_session=True, **popen)


class Workers:
    """`manage.py worker` commands on the test database."""

    def __init__(self):
        self.commands = []

    def start(self, count=2, **environment):
        command = launch("worker", "--workers", str(count), environment=environment)
        self.commands.append(command)
        eventually(lambda: command.poll() is not None or live_clusters().filter(pid=command.pid).exists())
        assert command.poll() is None, "the worker command ended"
        return command

    def stop(self):
        for command in self.commands:
            command.terminate()
        for command in self.commands:
            try:
                command.wait(20)
            finally:
                command.kill()
        self.commands.clear()

    def pids(self):
        return cluster_pids(*(command.pid for command in self.commands))

    def wait(self, *runs, seconds=60):
        """Wait until no run is unfinished, then reload these."""
        eventually(lambda: not Run.objects.unfinished().exists(), seconds)
        for each in runs:
            each.refresh_from_db()

    def run(self, process_name, date=DATE, **options):
        with not_before(date):
            submitted = submit(process_name, date=date, **options)
        self.wait(submitted)
        return submitted
