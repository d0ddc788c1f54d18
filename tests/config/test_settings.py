import json
import logging
import os
import runpy
import stat
import sys
from contextlib import closing
from unittest import mock

import pytest
from django.core import mail
from django.core.management import call_command
from django.db import connection

from config.database.connection import libpq_parameters
from config.errors import SetupError
from config.logs import JsonFormatter


@pytest.fixture
def load(tmp_path):
    def load(**variables):
        with mock.patch.dict(os.environ, {"TALLYRUN_HOME": str(tmp_path), **variables}, clear=True):
            return runpy.run_module("config.settings")

    return load


@pytest.fixture(autouse=True)
def _loadable_again(monkeypatch):
    monkeypatch.delitem(sys.modules, "config.settings")


def test_defaults_are_safe(load):
    settings = load()
    assert settings["DEBUG"] is False
    assert settings["ALLOWED_HOSTS"] == ["localhost", "127.0.0.1", "[::1]"]
    assert settings["EMAIL_CONFIGURED"] is False
    with pytest.raises(SetupError, match="EMAIL_URL"):
        mail.get_connection(settings["EMAIL_BACKEND"]).send_messages([mail.EmailMessage(to=["a@example.com"])])


def test_secret_key_is_generated_once_and_kept_private(load, tmp_path):
    key = load()["SECRET_KEY"]
    assert len(key) >= 50
    assert load()["SECRET_KEY"] == key
    assert stat.S_IMODE((tmp_path / "secret_key").stat().st_mode) == 0o600
    assert load(TALLYRUN_HOME=str(tmp_path / "other"))["SECRET_KEY"] != key


def test_secret_key_is_taken_literally(load):
    assert load(SECRET_KEY="$HOME")["SECRET_KEY"] == "$HOME"


def test_environment_wins_over_the_settings_file(load, tmp_path):
    (tmp_path / "settings.env").write_text("# Ours\nTIME_ZONE=Asia/Tokyo\nEMAIL_TIMEOUT=5\n")
    settings = load(EMAIL_TIMEOUT="7")
    assert (settings["TIME_ZONE"], settings["EMAIL_TIMEOUT"]) == ("Asia/Tokyo", 7)


@pytest.mark.parametrize("line", ["DATABASE_URL = postgres:///books", "database_url=x", "TALLYRUN_DEMO=true"])
def test_settings_file_line_that_would_have_no_effect_is_refused(load, tmp_path, line):
    (tmp_path / "settings.env").write_text(f"\n{line}\n")
    with pytest.raises(SetupError, match="Line 2 of"):
        load()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DATABASE_URL", "sqlite:///books.db"),
        ("DATABASE_URL", "postgres://me:hunter2@localhost"),
        ("DATABASE_URL", "postgres://me:hunter2/x@localhost/books"),
        ("DEBUG", "ture"),
        ("DEFAULT_FROM_EMAIL", "Billing"),
        ("DEFAULT_FROM_EMAIL", "büro@example.com"),
        ("DEFAULT_FROM_EMAIL", "a@example.com, b@example.com"),
        ("EMAIL_RATE_LIMIT", "30/min"),
        ("EMAIL_TIMEOUT", "0"),
        ("EMAIL_URL", "smtp://me:hunter2@localhost?tls=true"),
        ("EMAIL_URL", "smtp://me:hunter2@localhost:465"),
        ("EMAIL_URL", "smtp+tls://me:hunter2@localhost:465"),
        ("EMAIL_URL", "smtps://me:hunter2@localhost:587"),
        ("EMAIL_URL", "smtp+tls://me@localhost"),
        ("EMAIL_URL", "smtp+tls://me:hunter2%FF@localhost"),
        ("EMAIL_URL", "dummymail://"),
        ("EMAIL_URL", "smtp://me:hunter2/x@localhost"),
        ("EXTRA_APPS", "no_such_app"),
        ("LOG_FORMAT", "xml"),
        ("SITE_URL", "billing.example.com"),
        ("SITE_URL", "https://example.com/billing"),
        ("TALLYRUN_HOME", "/dev/null/home"),
        ("TIME_ZONE", "Europe"),
        ("TIME_ZONE", "Mars/Olympus"),
    ],
)
def test_bad_setting_is_named_and_no_password_is_quoted(load, name, value):
    with pytest.raises(SetupError, match=f"^Bad setting {name}: ") as error:
        load(**{name: value})
    assert "hunter2" not in str(error.value)


def test_mail_server(load):
    settings = load(EMAIL_URL="smtp+tls://me%40example.com:p%2Fw@localhost")
    assert settings["EMAIL_CONFIGURED"] is True
    assert [settings[f"EMAIL_{name}"] for name in ("HOST_USER", "HOST_PASSWORD", "PORT", "USE_TLS")] == [
        *("me@example.com", "p/w", 587, True)
    ]


@pytest.mark.parametrize("url", ["smtps://localhost", "smtps://localhost:465", "smtp+ssl://localhost/"])
def test_mail_that_is_encrypted_from_the_start(load, url):
    settings = load(EMAIL_URL=url)
    assert [settings[f"EMAIL_{name}"] for name in ("PORT", "USE_SSL", "USE_TLS")] == [465, True, False]


def test_options_in_the_database_url_win_over_ours(load):
    url = "postgres://me:p%40ss@localhost:6000/books?sslmode=require&connect_timeout=3&options=-c%20jit%3Don"
    parameters = libpq_parameters(load(DATABASE_URL=url)["DATABASES"]["default"])
    assert parameters.items() >= {"password": "p@ss", "sslmode": "require", "connect_timeout": "3"}.items()
    assert parameters["options"] == "-c jit=on"


@pytest.mark.parametrize("url", ["postgres:///books?host=/run/My%20pg", "postgres://%2Frun%2FMy%20pg/books"])
def test_database_url_may_name_a_socket(load, url):
    assert load(DATABASE_URL=url)["DATABASES"]["default"]["HOST"] == "/run/My pg"


@pytest.mark.django_db
def test_sessions_have_our_options():
    with connection.cursor() as cursor:
        cursor.execute("SELECT current_setting('jit'), current_setting('client_connection_check_interval')")
        assert cursor.fetchone() == ("off", "1s")


@pytest.mark.django_db
def test_a_setting_of_the_users_wins_over_ours():
    with closing(connection.copy()) as session:
        session.settings_dict["OPTIONS"]["options"] = "-c jit=on"
        with session.cursor() as cursor:
            cursor.execute("SELECT current_setting('jit'), current_setting('client_connection_check_interval')")
            assert cursor.fetchone() == ("on", "1s")


def test_demo_has_neither_the_users_database_nor_their_mail(load, tmp_path):
    (tmp_path / "settings.env").write_text("EMAIL_URL=smtp://localhost\n")
    settings = load(TALLYRUN_DEMO="true", DATABASE_URL="postgres:///books", EMAIL_URL="smtp://localhost")
    assert settings["TALLYRUN_HOME"] == tmp_path / "demo"
    assert settings["PRIVATE_DATABASE"] is True
    assert settings["DATABASES"]["default"]["HOST"] != load()["DATABASES"]["default"]["HOST"]
    assert settings["EMAIL_CONFIGURED"] is False


def test_json_log_line_holds_extras_and_the_exception():
    error = (ValueError, ValueError("two\nlines"), None)
    record = logging.makeLogRecord({"msg": "%d done", "args": (3,), "run": "May", "exc_info": error})
    [line] = JsonFormatter().format(record).splitlines()
    assert (
        json.loads(line).items() >= {"message": "3 done", "run": "May", "exception": "ValueError: two\nlines"}.items()
    )


@pytest.mark.django_db
def test_models_and_migrations_agree():
    call_command("makemigrations", check=True, dry_run=True, verbosity=0)
