import stat
import subprocess

import psycopg
import pytest
from django.core.management import call_command

from config.database import programs
from tests.engine import run

GROUPS = "SELECT name FROM auth_group WHERE name LIKE 'é%' ORDER BY id"
AUDIT_AND_EXPORT = """
from django.core.management import call_command
from billing.exports import EXPORTS

call_command("verify")
for kind in EXPORTS:
    call_command("export_data", kind)
"""


@pytest.fixture(scope="module")
def dump(private, tmp_path_factory):
    """A backup with one marked row, in a table whose trigger refuses every change."""
    file = tmp_path_factory.mktemp("dumps") / "books.dump"
    private.sql("""
        INSERT INTO auth_group (name) VALUES ('équipe');
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''frozen''; END';
        CREATE TRIGGER frozen BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON auth_group EXECUTE FUNCTION refuse()
    """)
    assert private.run("database", "backup", file).stdout == f"{file}\n"
    private.sql("DROP FUNCTION refuse CASCADE; UPDATE auth_group SET name = 'édité' WHERE name = 'équipe'")
    return file


def test_backup_is_private_and_never_overwritten(private, dump):
    assert stat.S_IMODE(dump.stat().st_mode) == 0o600
    assert "exists already" in private.refusal("database", "backup", dump)
    assert list(dump.parent.iterdir()) == [dump]


@pytest.mark.django_db(transaction=True)
def test_books_come_back_equal_sound_and_guarded(own_blank, tmp_path, capsys):
    files = {
        "companies": "company,name\nMAIN,Example GmbH\n",
        "contracts": "contract,account,currency,start_date,product,unit_price,tax_rate\n"
        "C1,Müller,EUR,2026-01-01,Hosting,99.99,19\nC2,東京,JPY,2026-01-01,Support,1200,10\n",
    }
    for kind, text in files.items():
        (tmp_path / "in.csv").write_text(text)
        call_command("import_data", kind, str(tmp_path / "in.csv"))
    for process in ("activate_contracts", "billing", "complete_billing_document"):
        run(process)
    call_command("database", "backup", str(tmp_path / "books.dump"))
    capsys.readouterr()
    exec(AUDIT_AND_EXPORT, {})
    before = capsys.readouterr().out
    assert "118.99" in before

    own_blank.run("database", "restore", tmp_path / "books.dump")
    assert own_blank.run("shell", "-v0", "-c", AUDIT_AND_EXPORT).stdout.splitlines() == before.splitlines()
    with pytest.raises(psycopg.DatabaseError, match="complete"):
        own_blank.sql("UPDATE billing_document SET due_date = due_date + 1")


def test_restore_overwrites_only_when_told_to(dump, own):
    assert "--replace" in own.refusal("database", "restore", dump)
    assert own.sql(GROUPS) == [("édité",)]
    own.run("database", "restore", dump, "--replace")
    assert own.sql(GROUPS) == [("équipe",)]


def test_truncated_dump_loses_nothing(dump, own, tmp_path):
    (tmp_path / "short.dump").write_bytes(dump.read_bytes()[:-200])
    result = own.run("database", "restore", tmp_path / "short.dump", "--replace", exits=1)
    assert "the database is as it was" in result.stderr
    assert own.sql(GROUPS) == [("édité",)]


def test_dump_that_the_server_rejects_loses_nothing(dump, own):
    own.sql("""
        CREATE FUNCTION veto() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''no room''; END';
        CREATE EVENT TRIGGER veto ON ddl_command_start WHEN TAG IN ('CREATE INDEX') EXECUTE FUNCTION veto()
    """)
    assert "no room" in own.run("database", "restore", dump, "--replace", exits=1).stderr
    assert own.sql(GROUPS) == [("édité",)]


def test_dump_of_something_else_is_refused(private, tmp_path):
    file = tmp_path / "other.dump"
    subprocess.run([programs.newest("pg_dump"), "-Fc", "-f", file, "-t", "auth_group", private.server.url], check=True)
    assert "not a backup of Tallyrun" in private.refusal("database", "restore", file, "--replace")


def test_restore_is_refused_while_tallyrun_is_connected(private, dump):
    with psycopg.connect(private.server.url, application_name="tallyrun"):
        assert "in use" in private.refusal("database", "restore", dump, "--replace")
