import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.config.installation import Installation
from tests.engine import eventually

SETTINGS = """
from django.db import connection
for name in ("jit", "client_connection_check_interval"):
    print(*connection.cursor().execute(f"SHOW {name}").fetchone())
"""
CONFIGURATION = """
[databases]
tallyrun = host={server.host} user=tallyrun
[pgbouncer]
pool_mode = session
auth_type = any
unix_socket_dir = {server.folder}
"""


@pytest.fixture
def pooled():
    """A new installation behind PgBouncer, which like PostgreSQL has to run as another account than root."""
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        home.chmod(0o711)
        installation = Installation(home)
        installation.server.start()
        (file := home / "pgbouncer.ini").write_text(CONFIGURATION.format(server=installation.server))
        program = shutil.which("pgbouncer") or "/usr/sbin/pgbouncer"
        pooler = subprocess.Popen([program, file, *(["--user=postgres"] if os.geteuid() == 0 else [])])
        try:
            eventually((installation.server.folder / ".s.PGSQL.6432").exists, seconds=10)
            yield installation.using(DATABASE_URL=f"postgres://me@:6432/tallyrun?host={installation.server.folder}")
        finally:
            pooler.terminate()
            pooler.wait()
            installation.server.stop()


def test_migrating_workers_and_backups_work_in_session_mode(pooled, tmp_path):
    pooled.run("migrate")
    assert pooled.run("shell", "-v0", "-c", SETTINGS).stdout.split() == ["off", "1s"]
    for kind, text in {
        "companies": "company,name\nMAIN,Example Ltd\n",
        "contracts": "contract,account,currency,start_date,product,unit_price\nC1,A,EUR,2026-01-01,Hosting,10\n",
    }.items():
        (tmp_path / "in.csv").write_text(text)
        pooled.run("import_data", kind, tmp_path / "in.csv")
    worker = pooled.start("worker", "--workers", 2)
    try:
        eventually(lambda: pooled.sql("TABLE background_cluster"))
        pooled.run("run_process", "activate_contracts", "--date", "2026-01-01")
        pooled.run("database", "backup", tmp_path / "books.dump")
        assert "in use" in pooled.refusal("database", "restore", tmp_path / "books.dump", "--replace")
    finally:
        worker.terminate()
        worker.communicate(timeout=60)
    pooled.run("database", "restore", tmp_path / "books.dump", "--replace")
    assert pooled.sql("SELECT status FROM billing_contract") == [("active",)]
