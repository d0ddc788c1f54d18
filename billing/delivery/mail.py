"""Writing messages."""

from contextlib import suppress
from email.utils import formataddr, make_msgid, parseaddr
from secrets import token_hex
from typing import Any

from django.conf import settings
from django.core.mail import EmailMessage
from django.template import Context, Engine

from billing.models.parties import addresses_in
from billing.rendering.characters import one_line
from config.addresses import ascii_address


def compose(template: str, words: dict[str, Any], *, sender_name: str, reply_to: str) -> EmailMessage:
    """The template's first line is the subject. Recipients are added as it is sent."""
    text = Engine.get_default().get_template(template).render(Context(words, autoescape=False))
    subject, _, body = text.strip().partition("\n")
    name, address = parseaddr(settings.DEFAULT_FROM_EMAIL)
    return EmailMessage(
        one_line(subject),
        body.strip() + "\n",
        from_email=formataddr((name or one_line(sender_name), address)),
        reply_to=list(usable(addresses_in(reply_to)).values()),
        headers={"Message-ID": make_msgid(domain=address.rpartition("@")[2]), "Auto-Submitted": "auto-generated"},
    )


def as_bytes(message: EmailMessage) -> bytes:
    mime = message.message()
    if mime.is_multipart():
        mime.set_boundary(token_hex(16))  # Left to choose one, the library compiles a pattern to search for it.
    return mime.as_bytes(linesep="\r\n")


def usable(addresses: list[str]) -> dict[str, str]:
    """Those that mail can be sent to, each with its form in SMTP."""
    found = {}
    for address in addresses:
        with suppress(ValueError):
            found[address] = ascii_address(address)
    return found
