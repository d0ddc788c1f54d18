from datetime import timedelta
from io import BytesIO
from uuid import uuid4
from zipfile import ZipFile

import pytest
from django.contrib.auth.models import Permission, User
from django.core.management import CommandError, call_command
from django.urls import reverse
from django.utils import timezone

from billing.admin.invoicing.delivery import LABELS, delivery_panel
from billing.models import Company, Document, NumberSeries
from tests.billing import office
from tests.billing.delivery import desk

pytestmark = pytest.mark.django_db
LIST = "admin:billing_document_changelist"


@pytest.fixture
def render(tmp_path, monkeypatch):
    """Runs the command in an empty folder, and returns its exit code."""
    monkeypatch.chdir(tmp_path)

    def command(arguments):
        try:
            call_command("render_documents", *arguments.split())
        except CommandError as error:
            return error.returncode
        return 0

    return command


@pytest.fixture
def viewer(client):
    user = User.objects.create(username="viewer", is_staff=True)
    user.user_permissions.add(Permission.objects.get(codename="view_document"))
    client.force_login(user, backend="django.contrib.auth.backends.ModelBackend")
    return user


def attempt(document, status, number=1, **fields):
    document.deliveries.create(status=status, attempt=number, recipient="a@example.com", run_id=uuid4(), **fields)


def test_one_document_in_each_format(render, tmp_path):
    desk.invoice()
    assert [render(f"--document INV-000001 {more}") for more in ("", "--format xml", "--format factur-x")] == [0, 0, 2]
    assert desk.attachments((tmp_path / "INV-000001.pdf").read_bytes()) == {}, "it was not overwritten unasked"
    assert render("--document INV-000001 --format factur-x -o e.pdf") == 0
    xml = (tmp_path / "INV-000001.xml").read_bytes()
    assert desk.attachments((tmp_path / "e.pdf").read_bytes()) == {"factur-x.xml": xml}


def test_a_selection_is_a_zip_that_names_what_it_leaves_out(render):
    desk.invoices(2)
    office.active("C3", buyer="A1", tax_codes=["VAT", office.tax("CITY", 1)])
    office.bill("2026-01-02")
    assert render("--account A1 --from 2026-01-01 --format xml") == 3
    with ZipFile("documents.zip") as archive:
        assert archive.namelist() == ["INV-000001.xml", "left-out.txt"]
        assert b"INV-000003: It cannot be an e-invoice. The line for Plan has several" in archive.read("left-out.txt")


def test_names_in_a_zip_are_safe_and_distinct(render):
    for seller in ("NORTH", "SOUTH"):
        NumberSeries.objects.create(company=office.company(seller), type="invoice", format="../2026/{number}")
        office.active(seller, seller=seller)
    office.bill("2026-01-01")
    assert render("--all") == 0
    with ZipFile("documents.zip") as archive:
        assert archive.namelist() == ["2026-1.pdf", f"2026-1 ({Document.objects.latest('id').pk}).pdf"]


def test_each_document_comes_as_its_account_wants_it(render):
    desk.invoices(2)
    office.account("A2", send_as="peppol", **desk.BUYERS_ROUTING)
    Company.objects.update(**desk.SELLERS_ROUTING)
    render("--all --format account")
    with ZipFile("documents.zip") as archive:
        assert archive.namelist() == ["INV-000001.pdf", "INV-000002.xml"]
        assert b"peppol.eu" in archive.read("INV-000002.xml")


def test_refusals_write_nothing(render, tmp_path):
    desk.stored_invoice(tax_codes=[])
    for arguments in (
        *("", "--document NONE", "--account NONE", "--drafts", "--to 2025-12-31", "--all -o a.pdf"),
        *("--all -o no/such/folder.zip", "--document INV-000001 --all", "--document INV-000001 --format xml"),
    ):
        assert render(arguments) == 2, arguments
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("name", "start"), [("pdf", b"%PDF"), ("einvoice", b"%PDF"), ("xml", b"<?xml")])
def test_downloads_need_the_view_permission(client, viewer, name, start):
    url = reverse(f"admin:billing_document_{name}", args=[desk.invoice().pk])
    assert client.get(url).content.startswith(start)
    assert client.get(reverse(f"admin:billing_document_{name}", args=[10**20])).status_code == 404
    viewer.user_permissions.clear()
    assert client.get(url).status_code == 403
    client.logout()
    assert "login" in client.get(url).url


def test_the_page_says_what_an_einvoice_lacks(client, viewer):
    invoice = desk.stored_invoice(buyer={"country": ""})
    attempt(invoice, "failed", detail="<b>550</b>")
    panel = delivery_panel(invoice)
    assert "The buyer has no country" in panel
    assert "&lt;b&gt;550" in panel
    response = client.get(reverse("admin:billing_document_einvoice", args=[invoice.pk]), follow=True)
    assert "It cannot be an e-invoice" in response.text


def test_the_list_streams_a_zip(client, viewer):
    chosen = [invoice.pk for invoice in desk.invoices(3)[:2]]
    response = client.post(reverse(LIST), {"action": "download_zip", "_selected_action": chosen})
    with ZipFile(BytesIO(b"".join(response.streaming_content))) as archive:
        assert archive.namelist() == ["INV-000001.pdf", "INV-000002.pdf"]
        assert "INV-000002" in desk.pages(archive.read("INV-000002.pdf"))[0]


def test_the_list_goes_by_the_latest_attempt(client, viewer):
    not_sent, sent, failed, in_flight, stranded = desk.invoices(5)
    attempt(sent, "failed")
    attempt(sent, "sent", 2)
    attempt(failed, "failed")
    attempt(in_flight, "in_flight")
    attempt(stranded, "in_flight", at=timezone.now() - timedelta(hours=1))
    expected = {"not_sent": not_sent, "sent": sent, "failed": failed, "in_flight": in_flight, "uncertain": stranded}
    for outcome, document in expected.items():
        page = client.get(reverse(LIST), {"delivery": outcome}).context["cl"]
        assert list(page.result_list) == [document]
        assert f">{LABELS[outcome]}<" in page.model_admin.delivery_status(page.result_list[0])
