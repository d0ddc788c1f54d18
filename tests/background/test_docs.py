import datetime
import re

from django.contrib.auth.models import User

from background.process import registry
from tests.engine import DATE, ROOT, drain, errors, run


def test_the_examples_in_writing_a_process(monkeypatch):
    process, submission = re.findall(r"```python\n(.*?)```", (ROOT / "docs/writing-a-process.md").read_text(), re.S)
    namespace = {"today": DATE}
    monkeypatch.setattr("background.process.registry", dict(registry))
    exec(process, namespace)
    monkeypatch.setitem(registry, "deactivate_dormant_users", namespace["DeactivateDormantUsers"])
    long_ago, lately = (datetime.datetime(2025, month, 1, tzinfo=datetime.UTC) for month in (1, 12))
    User.objects.create(username="gone", last_login=long_ago)
    User.objects.create(username="staff", last_login=long_ago, is_staff=True)
    User.objects.create(username="root", last_login=long_ago, is_superuser=True)
    User.objects.create(username="busy", last_login=lately)

    exec(submission, namespace)
    drain()
    assert User.objects.get(is_active=False).username == "staff"

    result = run("deactivate_dormant_users", params={"days": 90})
    assert set(User.objects.filter(is_active=True).values_list("username", flat=True)) == {"root", "busy"}
    assert (result.totals, list(errors(result))) == ({"users": {"": 1}}, ["root"])
