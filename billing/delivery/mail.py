"""Writing messages and handing them to the mail server."""

import smtplib
from contextlib import suppress
from email.utils import formataddr, make_msgid, parseaddr
from typing import Any

from django.conf import settings
from django.core.mail import EmailMessage
from django.core.mail.backends.smtp import EmailBackend
from django.template import Context, Engine

from billing.rendering.content import one_line


class NotSent(Exception):
    """The message certainly did not leave."""


class MaybeSent(Exception):
    """The server may have taken the message, but never said so."""


def compose(template: str, words: dict[str, Any], *, to: str, sender_name: str, reply_to: str) -> EmailMessage:
    """The template's first line is the subject."""
    text = Engine.get_default().get_template(template).render(Context(words, autoescape=False))
    subject, _, body = text.strip().partition("\n")
    name, address = parseaddr(settings.DEFAULT_FROM_EMAIL)
    return EmailMessage(
        one_line(subject),
        body.strip() + "\n",
        from_email=formataddr((name or one_line(sender_name), address)),
        to=[to],
        reply_to=[reply_to] if reply_to else [],
        headers={"Message-ID": make_msgid(domain=address.rpartition("@")[2]), "Auto-Submitted": "auto-generated"},
    )


class MailServer:
    """One connection for many messages."""

    def __init__(self) -> None:
        self._backend = EmailBackend()
        self._unreachable = ""

    def connect(self) -> None:
        """Make sure of a live connection, so that one that was dropped earlier leaves no message in doubt."""
        if self._unreachable:  # Waiting out the timeout once is enough.
            raise NotSent(self._unreachable)
        with suppress(OSError):
            if self._backend.connection and self._backend.connection.noop()[0] == 250:
                return
        self.close()
        try:
            self._backend.open()
        except OSError as error:
            self._unreachable = f"The mail server could not be used: {_reason(error)}"
            raise NotSent(self._unreachable) from error

    def send(self, message: EmailMessage) -> None:
        try:
            self._backend.send_messages([message])
        except OSError as error:
            if _is_refusal(error):
                raise NotSent(f"The mail server refused it: {_reason(error)}") from error
            raise MaybeSent(f"The mail server did not confirm it: {_reason(error)}") from error

    def close(self) -> None:
        with suppress(OSError):  # Every message has had its answer by now.
            self._backend.close()


def _is_refusal(error: OSError) -> bool:
    if isinstance(error, smtplib.SMTPDataError):
        return error.smtp_code >= 400  # An answer that cannot be read has the code -1.
    return isinstance(error, smtplib.SMTPSenderRefused | smtplib.SMTPRecipientsRefused | smtplib.SMTPHeloError)


def _reason(error: OSError) -> str:
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        error = smtplib.SMTPResponseException(*next(iter(error.recipients.values())))
    if isinstance(error, smtplib.SMTPResponseException):
        answer = error.smtp_error
        return one_line(f"{error.smtp_code} {answer.decode(errors='replace') if isinstance(answer, bytes) else answer}")
    return one_line(str(error))
