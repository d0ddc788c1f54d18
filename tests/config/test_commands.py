"""What the entry point does for every command."""


def test_bad_setting_is_one_line(empty):
    assert empty.using(TIME_ZONE="Paris").refusal("migrate").startswith("Bad setting TIME_ZONE: 'Paris'")


def test_unreachable_database_is_one_line(empty):
    line = empty.using(DATABASE_URL=f"postgres://me:hunter2@/books?host={empty.home}").refusal("clearsessions")
    assert line.startswith("Cannot connect to the database in DATABASE_URL: ")
    assert "hunter2" not in line


def test_pending_migration_is_one_line(own):
    own.sql("DELETE FROM django_migrations WHERE app = 'sessions'")
    assert own.refusal("clearsessions").endswith("manage.py migrate`.")


def test_users_own_database_is_not_migrated_unasked(own_blank):
    assert "migrate" in own_blank.refusal("clearsessions")
    assert own_blank.sql("SELECT to_regclass('django_migrations')") == [(None,)]


def test_connection_lost_part_way_is_one_line(own):
    script = "connection.cursor().execute('SELECT pg_terminate_backend(pg_backend_pid())')"
    [line] = own.run("shell", "-v0", "-c", f"from django.db import connection; {script}", exits=1).stderr.splitlines()
    assert line.startswith("The database failed: ")


def test_help_needs_no_database(empty):
    assert "--port" in empty.run("serve", "--help").stdout
    assert not empty.server.folder.exists()


def test_commands_load_neither_the_admin_nor_heavy_libraries(own):
    loaded = set(own.run("shell", "-v0", "-c", "import sys; print(*sys.modules)").stdout.split())
    assert "django.db" in loaded
    slow = {"config.urls", "billing.admin", "background.admin", "facturx", "gunicorn", "lxml", "rich", "typst"}
    assert loaded & slow == set()


def test_check_covers_the_admin(empty):
    (empty.home / "faulty").mkdir()
    (empty.home / "faulty/admin.py").write_text(
        "from django.contrib import admin, sessions\n"
        "admin.site.register(sessions.models.Session, list_display=['no_such_field'])"
    )
    result = empty.using(EXTRA_APPS="faulty", PYTHONPATH=str(empty.home)).run("check", "--tag", "admin", exits=1)
    assert "no_such_field" in result.stderr


def test_production_set_up_passes_the_deployment_checks(empty):
    result = empty.using(SITE_URL="https://billing.example.com").run("check", "--deploy", "--fail-level", "WARNING")
    assert "no issues (0 silenced)" in result.stdout


def test_demo_option_leaves_the_users_database_alone(empty):
    result = empty.using(DATABASE_URL="postgres:///real_ledger").run("--demo", "diffsettings")
    assert f"TALLYRUN_HOME = PosixPath('{empty.home}/demo')" in result.stdout
    assert "real_ledger" not in result.stdout
