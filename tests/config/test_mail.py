"""Mail through each kind of EMAIL_URL, to real servers on loopback."""

import smtplib
import socket
import ssl
import subprocess
import threading
from contextlib import suppress
from urllib.parse import quote

import pytest
from aiosmtpd.smtp import AuthResult
from django.core.mail import send_mail

from tests.billing import office
from tests.billing.delivery import desk
from tests.inbox import serving

pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data is deprecated", "ignore:Requiring AUTH")


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    file = tmp_path_factory.mktemp("tls") / "loopback.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=loopback -addext subjectAltName=IP:127.0.0.1"
    made = subprocess.run([*command.split(), "-keyout", "-"], capture_output=True, check=True)
    file.write_bytes(made.stdout)
    return file


@pytest.fixture
def secure_server(certificate, monkeypatch):
    """Starts a server that takes mail only over TLS, from someone who has signed in."""
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate)

    def start(scheme, password="secret"):
        def check(server, session, envelope, mechanism, given):
            return AuthResult(success=given == (b"me@example.com", password.encode()), handled=False)

        starttls = {"tls_context": context, "require_starttls": True}
        from_the_start = {"ssl_context": context, "auth_require_tls": False}  # aiosmtpd cannot tell that it has TLS.
        return serving(authenticator=check, auth_required=True, **starttls if scheme == "smtp+tls" else from_the_start)

    return start


@pytest.mark.django_db
@pytest.mark.parametrize(("scheme", "password"), [("smtp+tls", "p@ss/+w"), ("smtp+ssl", "pässwört€"), ("smtps", "x")])
def test_documents_and_other_mail_go_encrypted_and_signed_in(secure_server, use_mail_server, scheme, password):
    desk.invoice()
    with secure_server(scheme, password) as inbox:
        use_mail_server(f"{scheme}://me%40example.com:{quote(password, safe='')}@{inbox.address}")
        assert desk.send().succeeded == 1
        send_mail("Summary", "Done", None, ["Jörg <j@straße.example>"])
    assert inbox.recipients == ["a@example.com", "j@xn--strae-oqa.example"]
    assert [message.was_encrypted for message in inbox] == [True, True]


@pytest.mark.django_db
@pytest.mark.parametrize("password", ["wrong", "wröng"])
def test_a_wrong_password_is_named_and_not_quoted(secure_server, use_mail_server, monkeypatch, password):
    monkeypatch.setattr("billing.delivery.pacing.PAUSES", (0, 0))
    invoice = desk.invoice()
    with secure_server("smtp+tls") as inbox:
        use_mail_server(f"smtp+tls://me%40example.com:{password}@{inbox.address}")
        [(_, error)] = office.errors(desk.send())
    assert "535" in error
    assert password not in error
    assert (inbox, set(desk.statuses(invoice))) == ([], {"failed"})


@pytest.mark.parametrize("scheme", ["smtp+tls", "smtp+ssl"])
def test_a_certificate_that_is_not_trusted_is_refused(secure_server, use_mail_server, monkeypatch, scheme):
    monkeypatch.delenv("SSL_CERT_FILE")
    with secure_server(scheme) as inbox:
        use_mail_server(f"{scheme}://me%40example.com:secret@{inbox.address}")
        with pytest.raises(ssl.SSLCertVerificationError):
            send_mail("Summary", "Done", None, ["a@example.com"])


def test_starttls_never_falls_back_to_no_encryption(inbox, use_mail_server):
    use_mail_server(f"smtp+tls://{inbox.address}")
    with pytest.raises(smtplib.SMTPNotSupportedError):
        send_mail("Summary", "Done", None, ["a@example.com"])


def test_a_greeting_that_drips_meets_the_timeout(use_mail_server, settings):
    done = threading.Event()

    def drip(listener):
        with listener.accept()[0] as client, suppress(OSError):
            while not done.wait(0.02):
                client.send(b"2")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=drip, args=[listener], daemon=True).start()
        use_mail_server("smtp://{}:{}".format(*listener.getsockname()))
        settings.EMAIL_TIMEOUT = 0.2
        with pytest.raises(smtplib.SMTPServerDisconnected, match="timed out"):
            send_mail("Summary", "Done", None, ["a@example.com"])
        done.set()
