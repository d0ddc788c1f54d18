"""Runs manage.py as its user would, with a home folder of the test's choosing."""

import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import psycopg

from config.database.private import PrivateServer

MANAGE = Path(__file__).parents[2] / "manage.py"


@dataclass
class Installation:
    home: Path
    variables: dict = field(default_factory=dict)

    @property
    def server(self):
        return PrivateServer(self.home)

    def using(self, **variables):
        return Installation(self.home, self.variables | variables)

    def start(self, *arguments, **options):
        environment = os.environ | {"TALLYRUN_HOME": str(self.home), "DATABASE_URL": ""} | self.variables
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [sys.executable, MANAGE, *map(str, arguments)]
        return subprocess.Popen(command, env=environment, text=True, **pipes, **options)

    def run(self, *arguments, exits=0):
        process = self.start(*arguments)
        output, errors = process.communicate(timeout=60)
        assert process.returncode == exits, errors
        return subprocess.CompletedProcess(arguments, exits, output, errors)

    def refusal(self, *arguments):
        result = self.run(*arguments, exits=2)
        assert result.stdout == ""
        [line] = result.stderr.splitlines()
        return line

    def sql(self, statement):
        with psycopg.connect(self.variables.get("DATABASE_URL") or self.server.url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    @contextmanager
    def other_database(self, template):
        """The same home with a DATABASE_URL, as a user with a server of their own has."""
        self.sql(f"CREATE DATABASE own TEMPLATE {template}")
        yield self.using(DATABASE_URL=self.server.url.removesuffix("tallyrun") + "own")
        self.sql("DROP DATABASE own WITH (FORCE)")
