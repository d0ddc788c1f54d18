"""The entry point of `tallyrun` and `manage.py`."""

import gc
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, ManagementUtility

from config.errors import SetupError, one_line

FAILED, REFUSED, INTERRUPTED = 1, 2, 130

# Any other command needs a migrated database.
NEED_NO_DATABASE = {"check", "collectstatic", "database", "diffsettings", "findstatic", "sendtestemail", "startapp"}
NEED_NO_SCHEMA = {"dbshell", "makemigrations", "showmigrations", "sqlmigrate", "squashmigrations"}


def main() -> None:
    arguments = sys.argv[1:]
    if arguments[:1] in (["demo"], ["--demo"]):
        os.environ["TALLYRUN_DEMO"] = "true"  # In the environment, so that child processes inherit it.
    if arguments[:1] == ["--demo"]:
        del arguments[0]
    os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
    gc.disable()  # Start-up makes many objects and little garbage. The command turns it on again.
    try:
        Commands([sys.argv[0], *arguments]).execute()
    except SetupError as error:
        print(error, file=sys.stderr)
        sys.exit(REFUSED)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


class Commands(ManagementUtility):
    def fetch_command(self, subcommand: str) -> BaseCommand:
        command = super().fetch_command(subcommand)
        # Wrapped here, after the arguments are parsed, so that --help and usage errors need no database.
        command.execute = partial(_execute, subcommand, command.execute)  # type: ignore[method-assign]
        return command


def _execute(name: str, execute: Callable[..., str | None], /, *args: Any, **options: Any) -> str | None:
    from django.db import OperationalError

    from config.database import readiness

    gc.freeze()
    gc.enable()
    # System checks load the whole admin. They examine the code, not the installation: `check` and the tests run them.
    options["skip_checks"] = name != "makemigrations"
    try:
        if name in NEED_NO_DATABASE:
            return execute(*args, **options)
        readiness.connect()
        if name == "migrate":
            with readiness.schema_lock():
                return execute(*args, **options)
        if name not in NEED_NO_SCHEMA:
            readiness.require_schema(may_migrate=name == "serve" or settings.DEMO)
        return execute(*args, **options)
    except OperationalError as error:
        if options["traceback"]:
            raise
        print(f"The database failed: {one_line(error)}", file=sys.stderr)
        sys.exit(FAILED)
