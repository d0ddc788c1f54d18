import asyncio
import email.policy
import socket
import threading

import pytest
from aiosmtpd.controller import Controller


class Inbox(list):
    """The messages that a real SMTP server took, and ways to make it misbehave."""

    def __init__(self):
        self.unknown, self.rejected, self.hang_up_on, self.stall_on = set(), set(), set(), set()
        self.connections = 0
        self.drops_after_each = False
        self.released = threading.Event()

    @property
    def recipients(self):
        return sorted(message["To"] for message in self)

    async def handle_EHLO(self, server, session, envelope, hostname, responses):
        self.connections += 1
        session.host_name = hostname
        return responses

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.unknown:
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        (address,) = envelope.rcpt_tos
        if address in self.rejected:
            return "554 Looks like spam"
        self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        if address in self.hang_up_on:
            server.transport.close()
        if self.drops_after_each:
            asyncio.get_running_loop().call_soon(server.transport.close)
        while address in self.stall_on and not self.released.is_set():
            await asyncio.sleep(0.01)
        return "250 OK"


@pytest.fixture
def silent_port(settings):
    """Mail is set up, for a port that this test holds and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        settings.EMAIL_HOST, settings.EMAIL_PORT = held.getsockname()
        settings.EMAIL_CONFIGURED = True
        yield held


@pytest.fixture
def inbox(settings, silent_port):
    silent_port.close()
    server = Controller(Inbox(), hostname=settings.EMAIL_HOST, port=settings.EMAIL_PORT)
    server.start()
    server.handler.url = f"smtp://{settings.EMAIL_HOST}:{settings.EMAIL_PORT}"
    yield server.handler
    server.handler.released.set()
    server.stop()


@pytest.fixture
def own_templates(settings, tmp_path):
    """Writes a template into a folder that stands for the user's own."""
    settings.TEMPLATE_FOLDERS = [tmp_path, *settings.TEMPLATE_FOLDERS]
    settings.TEMPLATES = [settings.TEMPLATES[0] | {"DIRS": settings.TEMPLATE_FOLDERS}]

    def write(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)

    return write
