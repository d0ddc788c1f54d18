from django.contrib.auth.models import User
from django.test import Client
from lxml import html

from tests.admin.visitors import send, text


def shown(response):
    """The status, the heading, and whether the sidebar is there."""
    page = html.fromstring(response.text)
    return (
        response.status_code,
        page.xpath("//*[@id='error']/h2/text()"),
        bool(page.xpath("//*[@id='nav-sidebar-apps']")),
    )


def test_a_refusal_and_a_missing_page_are_in_the_sites_frame(viewer, client):
    assert shown(viewer.get("/admin/auth/user/")) == (403, ["You may not do this"], True)
    assert shown(viewer.get("/admin/nothing/")) == (404, ["There is no such page"], True)
    assert shown(client.get("/nothing")) == (404, ["There is no such page"], False)
    assert shown(Client(enforce_csrf_checks=True).post("/admin/login/")) == (403, ["This form has expired"], False)


def test_a_missing_page_does_not_take_the_message_meant_for_the_next(administrator):
    url = send(administrator.get("/admin/background/processsettings/")).url
    administrator.get("/favicon.ico")
    assert "Nothing changed." in text(administrator.get(url))


def test_a_lock_out_says_how_long_it_lasts(db, client):
    User.objects.create(username="guessed")
    for _ in range(5):
        response = client.post("/admin/login/", {"username": "guessed", "password": "wrong"})
    assert shown(response) == (429, ["Too many failed sign-ins"], False)
    assert "up to 15 minutes." in response.text


def test_breadcrumbs_name_no_library(administrator):
    for url in "/admin/axes/accesslog/", "/admin/axes/":
        assert "Axes" not in text(administrator.get(url))
    assert "Access Failed sign-ins" in text(administrator.get("/admin/axes/accessattempt/"))
