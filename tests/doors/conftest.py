from tests.admin.conftest import unhurried  # noqa: F401
from tests.admin.records.conftest import mid_february  # noqa: F401
