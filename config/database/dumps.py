"""Backups, as pg_dump archives."""

import os
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.db import connection
from psycopg.conninfo import make_conninfo

from config.database import programs, readiness
from config.database.connection import libpq_parameters
from config.errors import SetupError, one_line

# A table that tells a dump or a database of ours from that of another Django project.
LANDMARK = "background_run"


class DumpError(Exception):
    """A backup or a restore failed part-way, and changed nothing."""


def backup(file: Path) -> None:
    """Write a consistent snapshot, readable by its owner alone. The file appears only when it is whole."""
    if file.exists():
        raise SetupError(f"{file} exists already. Choose another name.")
    if LANDMARK not in connection.introspection.table_names():
        raise SetupError("There is nothing to back up: the database has no Tallyrun tables.")
    try:
        with tempfile.TemporaryDirectory(dir=file.parent, prefix=".tallyrun-") as folder:
            draft = Path(folder, file.name)
            draft.touch(mode=0o600)
            result = subprocess.run(**_client("pg_dump", "--format=custom", f"--file={draft}"), capture_output=True)
            if result.returncode:
                raise DumpError(f"The backup failed: {one_line(result.stderr.decode(errors='replace'))}")
            draft.rename(file)
    except OSError as error:
        raise SetupError(f"Cannot write {file}: {error.strerror}.") from error


def restore(file: Path, *, replace: bool) -> None:
    """Swap the database's contents for the dump's, in one transaction."""
    pg_restore, file = _program("pg_restore"), file.absolute()
    contents = subprocess.run([pg_restore, "--list", file], capture_output=True, text=True, errors="replace")
    if contents.returncode:
        raise SetupError(f"{file} cannot be read as a backup: {one_line(contents.stderr)}")
    landmark = ["--schema-only", "--strict-names", f"--table={LANDMARK}", f"--file={os.devnull}"]
    if subprocess.run([pg_restore, *landmark, file], capture_output=True).returncode:
        raise SetupError(f"{file} is not a backup of Tallyrun.")
    if connection.introspection.table_names() and not replace:
        raise SetupError("The database is not empty. Add --replace to overwrite it with the backup.")
    if readiness.other_sessions():
        raise SetupError("The database is in use. Stop `serve`, `worker` and any other command first.")

    # Ours are dropped by name as well, as an older dump's --clean does not know the tables added since.
    tables = ["django_migrations", *connection.introspection.django_table_names(include_views=False)]
    opening = f"BEGIN; DROP TABLE IF EXISTS {', '.join(map(connection.ops.quote_name, tables))} CASCADE;\n"
    # pg_restore creates triggers after the rows, so those that guard complete documents are not in the way.
    script = [str(pg_restore), "--clean", "--if-exists", "--no-owner", "--no-privileges", "--file=-", str(file)]
    with readiness.schema_lock():
        _run_script(opening, script)
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE")  # A dump holds no statistics for the planner.


def _run_script(opening: str, writer: list[str]) -> None:
    """Feed a program's output to psql, and commit only if both were content: a truncated dump just stops short."""
    with tempfile.TemporaryFile("w+", errors="replace") as errors:
        client = _client("psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1")
        psql = subprocess.Popen(**client, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=errors)
        assert psql.stdin
        with suppress(BrokenPipeError), psql:  # psql's own message says why it left.
            psql.stdin.write(f"SET client_min_messages = error; {opening}".encode())
            psql.stdin.flush()
            whole = subprocess.run(writer, stdout=psql.stdin, stderr=errors).returncode == 0
            if whole:
                psql.stdin.write(b"COMMIT;\n")
        if psql.wait() or not whole:
            errors.seek(0)
            raise DumpError(f"The restore failed, and the database is as it was: {one_line(errors.read(500))}")


def _program(name: str) -> Path:
    return programs.for_server(name, readiness.server_version())


def _client(program: str, *arguments: str) -> dict[str, Any]:
    """How to run a client program on our database, with no password on its command line."""
    parameters = libpq_parameters(connection.settings_dict)
    password = {"PGPASSWORD": parameters.pop("password")} if "password" in parameters else {}
    address = f"--dbname={make_conninfo(**parameters)}"
    return {"args": [_program(program), address, "--no-password", *arguments], "env": os.environ | password}
