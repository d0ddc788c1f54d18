import pytest
from django.contrib.auth.models import Group, Permission, User

from background.process import permission_for, public_processes
from billing.roles import install_roles
from tests.admin.visitors import find, send, sign_in, text

PROCESSES = {permission_for(process.name) for process in public_processes()}


def held_by(role):
    return sign_in(role).user.get_all_permissions()


def user_page(user):
    return f"/admin/auth/user/{user.pk}/change/"


def test_what_each_role_holds(db):
    viewer, clerk, approver, administrator = map(held_by, ("viewer", "clerk", "approver", "administrator"))
    assert {"billing.view_document", "background.view_logentry"} < viewer
    assert all(".view_" in name and not name.startswith(("auth", "axes")) for name in viewer)
    assert approver - viewer == {"billing.approve_changerequest", "background.run_apply_change_requests"}
    assert {name for name in clerk - viewer if not name.startswith("billing.")} == PROCESSES
    assert {"billing.add_contract", "billing.credit_document"} < clerk
    assert not clerk & {"billing.approve_changerequest", "billing.change_billingsettings", "billing.change_taxrate"}
    assert clerk | approver | {"auth.change_user", "background.change_processsettings"} < administrator
    assert not any(name.startswith("django_q") for name in administrator)


def test_migrating_mends_the_ready_roles_and_leaves_others_alone(db):
    viewer, own = Group.objects.get(name="viewer"), Group.objects.create(name="own")
    before = set(viewer.permissions.all())
    for group in (viewer, own):
        group.permissions.set([Permission.objects.get(codename="run_billing")])
    install_roles()
    assert (set(viewer.permissions.all()), own.permissions.count()) == (before, 1)


def test_an_administrator_adds_a_user_who_can_then_sign_in(administrator, client):
    password, clerk = "a long and odd phrase", Group.objects.get(name="clerk")
    page = administrator.get("/admin/auth/user/add/")
    send(page, username="new", password1=password, password2=password, groups=clerk.pk, is_superuser="on")
    assert not User.objects.get(username="new").is_superuser
    client.post("/admin/login/", {"username": "new", "password": password})
    assert client.get("/admin/billing/contract/add/").status_code == 200


def test_an_administrator_cannot_become_or_take_over_a_superuser(administrator):
    page = administrator.get(user_page(administrator.user))
    assert send(page, is_superuser="on", username="someone-else").status_code == 302
    assert User.objects.filter(username="administrator", is_superuser=False).exists()
    root = User.objects.create_superuser("root", is_active=False)
    password = {"password1": "a long and odd phrase", "password2": "a long and odd phrase", "usable_password": "true"}
    for address in ("change", "password", "delete"):
        assert administrator.post(f"/admin/auth/user/{root.pk}/{address}/", password).status_code == 403


@pytest.mark.parametrize("is_superuser", [False, True])
def test_nobody_shuts_themselves_out(administrator, is_superuser):
    User.objects.update(is_superuser=is_superuser)
    page = administrator.get(user_page(administrator.user))
    assert "Only another administrator" in text(page)
    send(page, first_name="Renamed", groups=None, is_active=None, is_staff=None, is_superuser=None)
    kept = User.objects.values_list("first_name", "groups__name", "is_active", "is_staff", "is_superuser")
    assert list(kept) == [("Renamed", "administrator", True, True, is_superuser)]
    unset = {"usable_password": "false", "unset-password": "1"}
    refused = administrator.post(f"/admin/auth/user/{administrator.user.pk}/password/", unset, follow=True)
    assert "you could not sign in again" in text(refused)


def test_nobody_edits_the_one_role_that_lets_them_edit_roles(administrator):
    keepers, keeper = Group.objects.create(name="keepers"), sign_in()
    keepers.permissions.set(Permission.objects.filter(codename__in=["change_group", "delete_group"]))
    keepers.user_set.set([keeper.user, administrator.user])
    for address in ("change", "delete"):
        assert keeper.post(f"/admin/auth/group/{keepers.pk}/{address}/", {"name": "x", "post": "y"}).status_code == 403
    assert administrator.post(f"/admin/auth/group/{keepers.pk}/change/", {"name": "x"}).status_code == 302


@pytest.mark.parametrize("field", ["groups", "user_permissions"])
def test_nobody_grants_or_takes_over_more_than_they_hold(clerk, field):
    keeper = sign_in("viewer", permissions=["change_user"])
    more = Group.objects.get(name="clerk") if field == "groups" else Permission.objects.get(codename="run_billing")
    assert "Select a valid choice" in text(
        send(keeper.get(user_page(sign_in("viewer", name="other").user)), **{field: more.pk})
    )
    assert keeper.get(f"/admin/auth/user/{clerk.user.pk}/password/").status_code == 403


def test_ready_roles_are_fixed_and_ones_own_hold_no_more_than_their_maker(administrator):
    for address in ("change", "delete"):
        url = f"/admin/auth/group/{Group.objects.get(name='clerk').pk}/{address}/"
        assert administrator.post(url, {"name": "renamed", "post": "yes"}).status_code == 403
    page = administrator.get("/admin/auth/group/add/")
    ours, django_qs = (Permission.objects.get(codename=name) for name in ("run_billing", "add_ormq"))
    assert "Select a valid choice" in text(send(page, name="billers", permissions=django_qs.pk))
    send(page, name="billers", permissions=ours.pk)
    assert list(Group.objects.get(name="billers").permissions.all()) == [ours]


def test_the_sidebar_holds_only_what_the_user_may_open(db):
    links = find(sign_in(permissions=["view_routine"]).get("/admin/"), "//*[@id='nav-sidebar-apps']//a/@href")
    assert links == ["/admin/", "/admin/background/routine/"]
