import pytest
from django.db import connection

from background.process import registry
from tests.sample.jobs import PROCESSES
from tests.sample.models import Item


@pytest.fixture(scope="package")
def item_table(django_db_setup, django_db_blocker):
    with django_db_blocker.unblock(), connection.schema_editor() as editor:
        editor.execute("DROP TABLE IF EXISTS sample_item")
        editor.create_model(Item)
    yield
    with django_db_blocker.unblock(), connection.schema_editor() as editor:
        editor.delete_model(Item)


@pytest.fixture(autouse=True)
def sample_app(item_table, db, monkeypatch, tmp_path):
    monkeypatch.setenv("SAMPLE_FOLDER", str(tmp_path))
    monkeypatch.setenv("EXTRA_APPS", "tests.sample")
    for process in PROCESSES:
        monkeypatch.setitem(registry, process.name, process)
    connection.cursor().execute("TRUNCATE sample_item RESTART IDENTITY")


@pytest.fixture
def items():
    """Make items 1 to `count`, named item-1 and so on, with these troubles by number."""

    def make(count, troubles=None, **fields):
        troubles = troubles or {}
        return Item.objects.bulk_create(
            Item(name=f"item-{number}", trouble=troubles.get(number, ""), **fields) for number in range(1, count + 1)
        )

    return make
