from io import StringIO

import pytest
from django.contrib.auth.models import Group, User
from django.core.management import call_command
from django.db import DatabaseError
from django.utils import timezone

from background import schedule
from background.actors import Actor
from background.models import Routine
from billing.models import Account, Event
from tests.admin.records.pages import save, url
from tests.admin.visitors import sign_in, text
from tests.billing import office
from tests.billing.imports.helpers import exported, load
from tests.doors.doors import upload
from tests.engine import drain

pytestmark = pytest.mark.django_db
SYSTEM = str(Actor.of_command())


def history(event, columns="who record field old new"):
    return [row.partition(",")[2] for row in exported("history", f"event {columns}") if row.startswith(f"{event},")]


def test_an_import_is_on_record_with_old_and_new_values():
    load("companies", "company,name,iban\nMAIN,Example,DE89370400440532013000")
    load("companies", "company,name,iban\nMAIN,Example,DE09100100100000000002")
    office.account("A")
    clerk = sign_in("clerk")
    upload(clerk, "accounts", [{"account": "A", "name": "=Alder"}])

    assert history("company.edited") == [f"{SYSTEM},MAIN,iban,DE89370400440532013000,DE09100100100000000002"]
    assert history("account.edited") == ["clerk,A,name,Account A,'=Alder"]
    assert "Edited: name from “Account A” to “=Alder” clerk" in text(clerk.get(url(Account.objects.get(), "history")))


def test_a_deleted_draft_leaves_its_values():
    draft = office.contract(unit_price=42)
    sign_in("clerk").post(url(draft, "delete"), {"post": "yes"})
    assert "clerk,C1,line 1: unit_price,42," in history("contract.deleted")


def test_documents_name_the_routine_that_made_them():
    office.active()
    routine = Routine.objects.create(name="nightly", label="Nightly", enabled=True, time_of_day="00:00")
    for position, process in enumerate(["billing", "complete_billing_document"]):
        routine.steps.create(position=position, process=process)
    Routine.objects.update(next_date="2026-01-01")
    schedule.start_due(timezone.now().replace(year=2026, month=1, day=1))
    drain()
    for event in ("document.drafted", "document.completed"):
        assert history(event, "who record new contract") == ["routine (nightly),INV-000001,100 EUR,C1"]


def test_an_applied_change_gives_the_contracts_values():
    made = office.active(end_date="2026-12-31")
    office.change(made, "2026-01-01", {"line": 1, "effective_date": "2026-03-01", "quantity": 3}, end_date="2026-06-30")
    changed = history("contract.changed", "field old new")
    assert {"line 1: end_date,2026-12-31,2026-06-30", "line 1: price from 2026-03-01: quantity,,3"} <= set(changed)


def test_users_roles_and_settings_are_on_record():
    administrator, clerk = sign_in("administrator"), sign_in("clerk").user
    page = f"/admin/auth/user/{clerk.pk}"
    save(administrator.get(f"{page}/change/"), groups=Group.objects.get(name="approver").pk)
    administrator.post(f"{page}/password/", dict.fromkeys(["password1", "password2"], "a long and odd phrase"))
    call_command("createsuperuser", username="root", email="root@example.com", interactive=False, stdout=StringIO())
    call_command("background_settings", "billing", scope_size=7, stdout=StringIO(), stderr=StringIO())

    assert history("user.edited") == ["administrator,clerk,roles,clerk,approver"]
    assert history("user.password_set") == ["administrator,clerk,,,"]
    assert f"{SYSTEM},root,is_superuser,,yes" in history("user.created")
    assert history("setting.edited") == [f"{SYSTEM},Billing,scope_size,1000,7"]
    assert User.objects.get(username="clerk").password not in str(exported("history"))


def test_the_trail_cannot_be_rewritten():
    office.active()
    with pytest.raises(DatabaseError, match="Cannot update or delete"):
        Event.objects.update(actor_name="someone")
