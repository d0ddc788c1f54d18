"""Handing a message to the mail server in two steps, since only a break in the second leaves any doubt."""

import smtplib
from collections.abc import Collection
from contextlib import suppress

from billing.models.delivery import DeliveryFault as Fault
from billing.rendering.characters import one_line
from config.mail import SmtpBackend

GO_ON = 354
# Whichever command they answer, these are about the server: it is closing the connection, or wants a sign-in.
ABOUT_THE_SERVER = (421, 530)


class NotSent(Exception):
    """The message certainly did not leave."""

    def __init__(self, fault: Fault, detail: str) -> None:
        super().__init__(detail)
        self.fault = fault


class MaybeSent(Exception):
    """The server may have taken the message, but never said so."""


class MailServer:
    """One connection for many messages."""

    def __init__(self) -> None:
        self._backend = SmtpBackend()

    @property
    def is_connected(self) -> bool:
        return self._backend.connection is not None

    def offer(self, sender: str, recipients: Collection[str]) -> dict[str, NotSent]:
        """Name the sender and the recipients. Returns those that are turned down."""
        try:
            self._begin(sender)
            answers = {recipient: self._ask_for(recipient) for recipient in recipients}
        except OSError as error:
            raise self._unavailable(error) from error
        refusals = {recipient: refusal for recipient, refusal in answers.items() if refusal}
        if len(refusals) == len(answers):
            self.withdraw()
        return refusals

    def withdraw(self) -> None:
        """Take back an offer."""
        with suppress(OSError):
            if self._connection.rset()[0] == 250:
                return
        self._hang_up()

    def hand_over(self, message: bytes) -> None:
        """Send a message, whose lines all end in CRLF, to those who were accepted."""
        try:
            code, reply = self._connection.docmd("DATA")
            if code == GO_ON:
                # If this fails, the closing dot has not left, and a server discards a message that lacks it.
                self._connection.send(message.replace(b"\n.", b"\n..").removesuffix(b"\r\n") + b"\r\n.\r\n")
        except OSError as error:
            raise self._unavailable(error) from error
        if code != GO_ON:
            self.withdraw()
        elif (answer := self._confirmation())[0] < 300:
            return
        else:
            code, reply = answer
        refusal = smtplib.SMTPResponseException(code, reply)
        if code < 500 or code in ABOUT_THE_SERVER:
            raise self._unavailable(refusal)
        raise NotSent(Fault.REFUSED, f"The mail server refused it: {_reason(refusal)}")

    def close(self) -> None:
        with suppress(OSError):  # Every message has had its answer by now.
            self._backend.close()

    @property
    def _connection(self) -> smtplib.SMTP:
        assert self._backend.connection
        return self._backend.connection

    def _begin(self, sender: str) -> None:
        is_new = self._backend.open()
        self._connection.ehlo_or_helo_if_needed()
        try:
            code, reply = self._connection.mail(sender)
        except smtplib.SMTPServerDisconnected:
            if is_new:
                raise
            self._hang_up()  # A server may close a connection between two messages.
            self._begin(sender)
        else:
            if code != 250:
                raise smtplib.SMTPResponseException(code, reply)

    def _ask_for(self, recipient: str) -> NotSent | None:
        answer = smtplib.SMTPResponseException(*self._connection.rcpt(recipient))
        if answer.smtp_code in ABOUT_THE_SERVER or answer.smtp_code < 200:
            raise answer
        if answer.smtp_code < 300:
            return None
        if answer.smtp_code < 500:
            return NotSent(Fault.DEFERRED, f"The mail server put it off: {_reason(answer)}")
        return NotSent(Fault.REFUSED, f"The mail server refused it: {_reason(answer)}")

    def _confirmation(self) -> tuple[int, bytes]:
        try:
            code, reply = self._connection.getreply()
            if code // 100 not in (2, 4, 5):  # An answer that cannot be read has the code -1.
                raise smtplib.SMTPResponseException(code, reply)
        except OSError as error:
            self._hang_up()
            raise MaybeSent(f"The mail server did not confirm it: {_reason(error)}") from error
        return code, reply

    def _unavailable(self, error: OSError) -> NotSent:
        self._hang_up()
        return NotSent(Fault.SERVER, f"The mail server could not be used: {_reason(error)}")

    def _hang_up(self) -> None:
        """With no goodbye, for which a server in trouble would keep us waiting once more."""
        if self._backend.connection:
            self._backend.connection.close()
        self.close()


def _reason(error: OSError) -> str:
    if isinstance(error, smtplib.SMTPResponseException):
        answer = error.smtp_error
        return one_line(f"{error.smtp_code} {answer.decode(errors='replace') if isinstance(answer, bytes) else answer}")
    return one_line(str(error))
