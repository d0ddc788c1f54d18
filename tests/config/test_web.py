import pytest
from django.db import connection
from django.urls import reverse

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def _quick_passwords(settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]


def sign_in(client, username, password):
    return client.post(reverse("admin:login"), {"username": username, "password": password}).status_code


def test_guessing_locks_out_that_name_alone(client, django_user_model):
    for name in ("clerk", "approver"):
        django_user_model.objects.create_superuser(name, password="right")
    assert [sign_in(client, "clerk", "wrong") for _ in range(5)] == [200, 200, 200, 200, 429]
    assert sign_in(client, "clerk", "right") == 429
    assert sign_in(client, "approver", "right") == 302


def test_not_even_a_superuser_can_schedule_a_python_function(admin_client):
    assert admin_client.get("/admin/auth/user/add/").status_code == 200
    for model in ("schedule", "ormq", "success", "failure"):
        assert admin_client.get(f"/admin/django_q/{model}/").status_code == 404


def test_nul_in_a_filter_is_a_bad_request(admin_client):
    assert admin_client.get("/admin/billing/document/?status=%00").status_code == 400


def test_health_without_workers(client):
    response = client.get("/health")
    assert (response.status_code, response.json()) == (503, {"database": True, "workers": False})


@pytest.mark.django_db(transaction=True)
def test_health_without_a_database(client, monkeypatch, tmp_path):
    connection.close()
    monkeypatch.setitem(connection.settings_dict, "HOST", str(tmp_path))
    response = client.get("/health")
    monkeypatch.undo()
    assert (response.status_code, response.json()) == (503, {"database": False, "workers": False})
