"""A throwaway installation on a PostgreSQL server of its own, driven through its commands."""

import csv
import io
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import psycopg

from config.database.private import PrivateServer

MANAGE = Path(__file__).resolve().parent.parent / "manage.py"


class Failure(Exception):
    """The product did not do what it promises."""


def wait_until(condition: Callable[[], object], what: str, *, seconds: float) -> float:
    """Returns how long it took."""
    began = time.monotonic()
    while not condition():
        if time.monotonic() - began > seconds:
            raise Failure(f"Waited {seconds} s in vain for {what}.")
        time.sleep(0.02)
    return time.monotonic() - began


class LivingProcess(NamedTuple):
    parent: int
    group: int
    command: str


def process_table() -> dict[int, LivingProcess]:
    """By process id."""
    listing = subprocess.check_output(["ps", "-Awwo", "pid=,ppid=,pgid=,stat=,args="], text=True, errors="replace")
    rows = (line.split(maxsplit=4) for line in listing.splitlines())
    return {
        int(pid): LivingProcess(int(parent), int(group), command)
        for pid, parent, group, state, command in rows
        if not state.startswith("Z")
    }


def cluster_pids(*supervisors: int) -> list[int]:
    """The processes under these `worker` commands: sentinels, workers, pushers and monitors."""
    table = process_table()
    sentinels = {pid for pid, process in table.items() if process.parent in supervisors}
    return sorted(pid for pid, process in table.items() if process.group in sentinels)


class Scratch:
    def __init__(self, home: Path, variables: dict[str, str]) -> None:
        self.home = home
        self.server = PrivateServer(home)
        self.variables = variables
        self.workers: list[subprocess.Popen[str]] = []

    @classmethod
    @contextmanager
    def install(cls, **variables: str) -> Iterator["Scratch"]:
        with tempfile.TemporaryDirectory(prefix="tallyrun-") as folder:
            scratch = cls(Path(folder).resolve(), variables)
            try:
                scratch.server.start()
                scratch.run("migrate")
                yield scratch
            finally:
                scratch.stop_workers()
                scratch.server.stop()

    def launch(self, *arguments: object, output: Any = subprocess.PIPE) -> subprocess.Popen[str]:
        # With DATABASE_URL set, no command starts the server by itself after a crash.
        environment = os.environ | {"TALLYRUN_HOME": str(self.home), "DATABASE_URL": self.server.url} | self.variables
        command = [sys.executable, str(MANAGE), *map(str, arguments)]
        return subprocess.Popen(command, env=environment, text=True, stdout=output, stderr=output)

    def result(self, command: subprocess.Popen[str], *, exits: int = 0) -> str:
        output, errors = command.communicate()
        if command.returncode != exits:
            raise Failure(f"{command.args!r} exited {command.returncode}:\n{output[-2000:]}{errors[-2000:]}")
        return output

    def run(self, *arguments: object, exits: int = 0) -> str:
        return self.result(self.launch(*arguments), exits=exits)

    def load(self, kind: str, lines: Iterable[str]) -> None:
        file = self.home / f"{kind}.csv"
        file.write_text("\n".join(lines))
        self.run("import_data", kind, file)

    def export(self, kind: str) -> list[dict[str, str]]:
        return list(csv.DictReader(io.StringIO(self.run("export_data", kind))))

    def sql(self, statement: str) -> list[tuple[Any, ...]]:
        with psycopg.connect(self.server.url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def start_workers(self, count: int, *, clusters: int = 1) -> None:
        with (self.home / "workers.log").open("a") as log:
            self.workers += [self.launch("worker", "--workers", count, output=log) for _ in range(clusters)]
        expected = {(command.pid,) for command in self.workers}
        wait_until(lambda: expected <= set(self.sql("SELECT pid FROM background_cluster")), "workers", seconds=60)

    def stop_workers(self) -> None:
        for command in self.workers:
            command.terminate()
        while self.workers:
            self.workers.pop().wait()

    @contextmanager
    def serving(self) -> Iterator[str]:
        """Yields the address of a web server that has no workers of its own."""
        log = self.home / "serve.log"
        with log.open("w") as output:
            server = self.launch("serve", "--port=0", "--no-workers", output=output)
        try:
            wait_until(lambda: "http://" in log.read_text(), "the web server", seconds=60)
            yield re.findall(r"http://\S+", log.read_text())[0]
        finally:
            server.terminate()
            server.wait()

    def crash_database(self) -> None:
        """Stop PostgreSQL with no checkpoint, so that it has to recover from its log, and start it again."""
        pid_file = self.server.data / "postmaster.pid"
        os.kill(int(pid_file.read_text().split()[0]), signal.SIGQUIT)
        wait_until(lambda: not pid_file.exists(), "PostgreSQL to stop", seconds=60)
        self.server.start()
