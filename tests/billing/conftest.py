import pytest

from tests.billing import office


@pytest.fixture
def books(db):
    """The database, which every story must leave in order."""
    yield
    assert office.faults() == []
