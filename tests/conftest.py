import pytest

from tests.engine import Workers


@pytest.fixture
def idle_workers(transactional_db):
    """Real supervised workers on the test database, for the test to start."""
    workers = Workers()
    yield workers
    workers.stop()


@pytest.fixture
def workers(idle_workers):
    """Two real workers, already running."""
    idle_workers.start()
    return idle_workers
