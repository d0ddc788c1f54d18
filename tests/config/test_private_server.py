import stat

from tests.engine import eventually


def test_is_durable_and_closed_to_others(private):
    shown = "SELECT current_setting('fsync'), current_setting('listen_addresses'), upper('é')"
    assert private.sql(shown) == [("on", "", "É")]
    for folder in (private.home.parent, private.home, private.server.folder):
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_stops_and_starts_again_on_demand(private):
    assert private.run("database", "stop").stderr == "Stopped the private server.\n"
    assert not (private.server.data / "postmaster.pid").exists()
    assert private.run("clearsessions").stderr == ""
    assert private.run("database", "start").stdout == f"{private.server.url}\n"


def test_comes_back_after_a_crash(private):
    private.sql("INSERT INTO auth_group (name) VALUES ('before the crash')")
    private.server._control("stop", "--mode=immediate")
    eventually(lambda: not (private.server.data / "postmaster.pid").exists())
    private.run("clearsessions")
    assert private.sql("DELETE FROM auth_group WHERE name = 'before the crash' RETURNING 1") == [(1,)]


def test_data_of_another_version_is_left_alone(empty):
    empty.server.data.mkdir(parents=True)
    (empty.server.data / "PG_VERSION").write_text("99\n")
    assert "needs PostgreSQL 99" in empty.refusal("migrate")
    assert [file.name for file in empty.server.folder.rglob("*")] == ["data", "PG_VERSION"]


def test_missing_postgresql_is_one_line(empty):
    assert "PostgreSQL 15 or later is needed" in empty.using(POSTGRES_BIN=str(empty.home)).refusal("migrate")
    assert not empty.server.folder.exists()


def test_is_not_managed_when_there_is_a_database_url(empty):
    assert "DATABASE_URL is set" in empty.using(DATABASE_URL="postgres:///books").refusal("database", "stop")
