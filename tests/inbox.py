"""A real SMTP server on loopback, the messages that it took, and ways to make it misbehave."""

import asyncio
import email.policy
import socket
import threading
from contextlib import contextmanager

from aiosmtpd.controller import Controller

HANG_UP, HANG, DRIP = "hang up", "hang", "drip"


class Inbox(list):
    """Each of `at_sender`, `at_recipient` and `at_data` is an SMTP answer, or HANG_UP, HANG or DRIP.

    The last two are by address. Unless its answer is a refusal, a message is kept before `at_data` takes effect.
    """

    def __init__(self):
        self.at_sender, self.at_recipient, self.at_data = None, {}, {}
        self.drops_after_each = False
        self.connections = 0
        self.offered = []
        self.released = threading.Event()

    @property
    def recipients(self):
        return sorted(address for message in self for address in message.recipients)

    async def handle_EHLO(self, server, session, envelope, hostname, responses):
        self.connections += not session.ssl or not server.tls_context  # STARTTLS greets twice.
        session.host_name = hostname
        return responses

    async def handle_MAIL(self, server, session, envelope, address, options):
        if self.at_sender:
            return await self._answer(server, self.at_sender)
        envelope.mail_from = address
        return "250 OK"

    async def handle_RCPT(self, server, session, envelope, address, options):
        self.offered.append(address)
        if address in self.at_recipient:
            return await self._answer(server, self.at_recipient[address])
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        answer = self.at_data.get(envelope.rcpt_tos[0], "250 OK")
        if answer[0] not in "45":
            message = email.message_from_bytes(envelope.content, policy=email.policy.default)
            message.sender, message.recipients = envelope.mail_from, envelope.rcpt_tos
            message.was_encrypted = server.transport.get_extra_info("ssl_object") is not None
            self.append(message)
        if self.drops_after_each:
            asyncio.get_running_loop().call_soon(server.transport.close)
        return await self._answer(server, answer)

    async def _answer(self, server, answer):
        if answer == HANG_UP:
            server.transport.close()
        while answer in (HANG, DRIP) and not self.released.is_set():
            if answer == DRIP:
                await server.push("250-wait")
            await asyncio.sleep(0.01)
        return answer if answer[0].isdigit() else "250 OK"


@contextmanager
def serving(**options):
    """Options are aiosmtpd's."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        host, port = probe.getsockname()
    server = Controller(inbox := Inbox(), hostname=host, port=port, **options)
    server.start()
    inbox.address = f"{host}:{port}"
    inbox.url = f"smtp://{inbox.address}"
    try:
        yield inbox
    finally:
        inbox.released.set()
        server.stop()
