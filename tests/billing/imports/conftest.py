import pytest

from billing.models import Company


@pytest.fixture
def company(db):
    return Company.objects.create(reference="MAIN", name="Example Services GmbH")
