import email
import socket

import pytest
from aiosmtpd.controller import Controller
from django.contrib.auth.models import User

from background.actors import Actor
from tests.background.helpers import configure
from tests.engine import run


class Inbox(list):
    refuse = False

    async def handle_DATA(self, server, session, envelope):
        if self.refuse:
            return "554 No thank you"
        self.append((envelope.rcpt_tos, email.message_from_bytes(envelope.content).get_payload()))
        return "250 OK"


@pytest.fixture
def inbox(settings):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        settings.EMAIL_HOST, settings.EMAIL_PORT = probe.getsockname()
    settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
    server = Controller(Inbox(), hostname=settings.EMAIL_HOST, port=settings.EMAIL_PORT)
    server.start()
    yield server.handler
    server.stop()


@pytest.mark.parametrize(("notify", "mails"), [("always", 2), ("errors", 1), ("never", 0)])
def test_who_is_told_and_when(items, inbox, notify, mails):
    configure(notify=notify, recipients="books@example.com, clerk@example.com")
    user = User.objects.create(username="clerk", email="clerk@example.com")
    run("touch", actor=Actor.of_user(user))
    items(2, {1: "reject"})
    run("touch", actor=Actor.of_user(user), preview=True)
    run("touch", actor=Actor.of_user(user))
    assert [recipients for recipients, _ in inbox] == [["clerk@example.com", "books@example.com"]] * mails
    assert all("item-1: It is not ready." in text for _, text in inbox[-1:])


def test_a_mail_failure_does_not_harm_the_run(items, inbox):
    inbox.refuse = True
    configure(notify="always", recipients="books@example.com")
    items(1)
    result = run("touch", params={"follow": True})
    assert (result.status, result.follow_ons.get().status) == ("completed", "completed")
    assert "not mailed" in result.log.get(level="warning").message
