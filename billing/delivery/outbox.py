"""The one delivery rule: mark in flight, commit, send, mark sent. Nothing that may have arrived goes again unasked."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from email.utils import parseaddr
from itertools import chain
from typing import NamedTuple

from django.core.mail import EmailMessage
from django.db import IntegrityError
from psycopg.types.json import Jsonb

from background.context import Context
from billing.db.sql import as_array, execute, fetch
from billing.delivery.letters import Letter
from billing.delivery.mail import as_bytes, usable
from billing.delivery.pacing import Pace
from billing.delivery.server import MailServer, MaybeSent, NotSent
from billing.models import Delivery
from billing.rendering.errors import CannotRender

Status, Fault = Delivery.Status, Delivery.Fault
_COLUMNS = [field.attname for field in Delivery._meta.concrete_fields if field.name not in ("id", "at")]


class Overtaken(Exception):
    """Another run has made the attempt that this one set out to make."""


class Parcel(NamedTuple):
    letter: Letter
    recipients: list[str]
    addresses: dict[str, str]  # of the recipients that are valid, as SMTP has them
    message: EmailMessage | NotSent


class Outbox:
    """Sends the letters of one scope. `subject` is the field of Delivery that points at their records."""

    def __init__(self, ctx: Context, subject: str, keys: Collection[int]) -> None:
        self._ctx, self._column = ctx, f"{subject}_id"
        self._server, self._pace = MailServer(), Pace(ctx)
        self._has_hope = False
        self.history: dict[int, list[Delivery]] = defaultdict(list)
        for attempt in Delivery.objects.filter(**{f"{subject}__in": keys}).order_by("attempt"):
            self.history[getattr(attempt, self._column)].append(attempt)

    def write(self, letter: Letter, recipients: list[str]) -> Parcel:
        if not (addresses := usable(recipients)):
            lack = f"The account {letter.account.reference} has no valid e-mail address. Give it one."
            return Parcel(letter, recipients or [""], addresses, NotSent(Fault.NO_ADDRESS, lack))
        if not self._has_hope:  # Nothing is written for a server that the run has given up on.
            self._pace.require_hope()
            self._has_hope = True
        try:
            return Parcel(letter, recipients, addresses, letter.write())
        except CannotRender as error:
            return Parcel(letter, recipients, addresses, NotSent(Fault.NOT_WRITTEN, str(error)))

    def send(self, parcel: Parcel) -> list[Delivery]:
        """Returns an attempt for each recipient. A preview stores none, and takes the server's answer for granted."""
        letter, recipients, addresses, message = parcel
        if isinstance(message, NotSent):
            return self._unsendable(letter, recipients, message)
        message.to = list(dict.fromkeys(addresses.values()))
        text = as_bytes(message)
        message_id = message.extra_headers["Message-ID"]
        invalid = NotSent(Fault.REFUSED, "It is not a valid e-mail address.")
        outcomes = {recipient: None if recipient in addresses else invalid for recipient in recipients}
        if self._ctx.preview:
            return self._attempts(letter, outcomes, message_id)

        if not self._server.is_connected:
            self._pace.require_hope()  # rather than wait for a turn first
        self._pace.keep_to_rate()
        with nullcontext() if self._server.is_connected else self._pace.connecting():
            try:
                refusals = self._server.offer(parseaddr(message.from_email)[1], message.to)
            except NotSent as error:
                refusals = dict.fromkeys(message.to, error)
            outcomes |= {recipient: refusals.get(address) for recipient, address in addresses.items()}
            attempts = self._stored(self._attempts(letter, outcomes, message_id))
        if in_flight := [attempt for attempt in attempts if attempt.status == Status.IN_FLIGHT]:
            self._hand_over(text, in_flight)
        return attempts

    def close(self) -> None:
        self._server.close()

    def _hand_over(self, text: bytes, attempts: list[Delivery]) -> None:
        try:
            self._server.hand_over(text)
        except NotSent as error:
            conclude(attempts, Status.FAILED, str(error), error.fault)
        except MaybeSent as error:
            conclude(attempts, Status.UNCERTAIN, str(error), Fault.SERVER)
        else:
            conclude(attempts, Status.SENT)

    def _unsendable(self, letter: Letter, recipients: list[str], error: NotSent) -> list[Delivery]:
        """Every run meets this again until it is mended, and it is put on record once."""
        attempts = self._attempts(letter, dict.fromkeys(recipients, error), message_id="")
        latest = [attempt for attempt in self.history[letter.key][-1:] if letter.was_meant_by(attempt)]
        is_known = any(attempt.detail == str(error) and attempt.recipient in recipients for attempt in latest)
        return attempts if is_known or self._ctx.preview else self._stored(attempts)

    def _attempts(self, letter: Letter, outcomes: Mapping[str, NotSent | None], message_id: str) -> list[Delivery]:
        to_retry = {address for address, error in outcomes.items() if error and error.fault != Fault.REFUSED}
        # Lists show a record's last attempt: a failure if there is more to do, or else any that succeeded.
        in_order = sorted(outcomes.items(), key=lambda pair: (pair[0] in to_retry, pair[1] is None))
        made = max((attempt.attempt for attempt in self.history[letter.key]), default=0)
        return [
            Delivery(
                **{self._column: letter.key, **letter.columns},
                attempt=number,
                recipient=recipient,
                status=Status.FAILED if error else Status.IN_FLIGHT,
                fault=error.fault if error else "",
                detail=str(error or ""),
                others_to_retry=not error and bool(to_retry),
                message_id=message_id,
                by=str(self._ctx.actor),
                run_id=self._ctx.run_id,
            )
            for number, (recipient, error) in enumerate(in_order, start=made + 1)
        ]

    def _stored(self, attempts: list[Delivery]) -> list[Delivery]:
        """In one statement that commits itself: the ORM's way costs a twentieth of a message."""
        rows = [[getattr(attempt, column) for column in _COLUMNS] for attempt in attempts]
        rows = [[Jsonb(value) if type(value) is dict else value for value in row] for row in rows]
        values = ", ".join([f"({', '.join(['%s'] * len(_COLUMNS))})"] * len(rows))
        try:
            keys = fetch(
                f"INSERT INTO billing_delivery ({', '.join(_COLUMNS)}) VALUES {values} RETURNING id", *chain(*rows)
            )
        except IntegrityError as error:
            if self._server.is_connected:
                self._server.withdraw()
            raise Overtaken from error
        for attempt, (key,) in zip(attempts, keys, strict=True):
            attempt.pk = key
        return attempts


def conclude(attempts: Sequence[Delivery], status: str, detail: str = "", fault: str = "") -> None:
    """It does not wait for the disk. The next commit does, and a crash before that only leaves them uncertain."""
    for attempt in attempts:
        attempt.status, attempt.detail, attempt.fault = status, detail, fault
    execute(
        """SET LOCAL synchronous_commit = off;
        UPDATE billing_delivery SET status = %s, detail = %s, fault = %s
        WHERE id = ANY (%s::bigint[]) AND status <> 'sent'""",
        *(status, detail, fault, as_array(attempt.pk for attempt in attempts)),
    )
