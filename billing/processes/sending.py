"""The one delivery rule: mark in flight, commit, send, mark sent. Nothing that may have arrived goes again unasked."""

import datetime
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.mail import EmailMessage
from django.core.validators import validate_email
from django.db import IntegrityError, transaction
from django.utils.timezone import localdate

from background.context import Context
from background.errors import Refused
from billing.delivery.mail import MailServer, MaybeSent, NotSent
from billing.models import Account, Delivery
from billing.processes.base import BillingProcess
from billing.rendering.errors import CannotRender

Status = Delivery.Status
INTERRUPTED = "Sending was interrupted."


@dataclass(kw_only=True)
class Letter:
    """What is to be sent for one record."""

    key: int
    account: Account
    write: Callable[[], EmailMessage]
    count: Callable[[], None]
    # Why an earlier attempt, which may have arrived, stands in for this letter; or "" if it does not.
    made_needless_by: Callable[[Delivery], str]
    columns: dict[str, Any] = field(default_factory=dict)


class SendingProcess(BillingProcess):
    transactional = False
    scope_size = 50
    queue_size = 250
    subject: str  # the field of Delivery that points at this process's records

    def check(self, params: dict[str, Any], date: datetime.date) -> None:
        if not settings.EMAIL_CONFIGURED:
            raise Refused("The demo never sends mail." if settings.DEMO else "No mail server is set up: set EMAIL_URL.")

    def letters(self, ctx: Context, keys: list[int]) -> Iterable[Letter]:
        """A letter for each record that the process applies to."""
        raise NotImplementedError

    def handle(self, ctx: Context, keys: list[int]) -> None:
        self.check(ctx.params, ctx.date)  # A worker may have other settings than whoever submitted the run.
        histories = defaultdict(list)
        for attempt in Delivery.objects.filter(**{f"{self.subject}__in": keys}).order_by("-attempt"):
            histories[getattr(attempt, f"{self.subject}_id")].append(attempt)
        with closing(MailServer()) as server:
            for letter in self.letters(ctx, keys):
                history = histories[letter.key]
                if not _is_settled(ctx, letter, history) and (message := _written(ctx, letter)):
                    attempt = Delivery(
                        **{f"{self.subject}_id": letter.key, **letter.columns},
                        attempt=history[0].attempt + 1 if history else 1,
                        recipient=letter.account.email,
                        message_id=message.extra_headers["Message-ID"],
                        by=ctx.user_name,
                        run_id=ctx.run_id,
                    )
                    _deliver(ctx, letter, message, attempt, server)
                ctx.keep_alive()


def describe(attempt: Delivery) -> str:
    where = f"to {attempt.recipient} on {localdate(attempt.at)}"
    return f"was sent {where}" if attempt.status == Status.SENT else f"may have been sent {where}"


def _is_settled(ctx: Context, letter: Letter, history: Sequence[Delivery]) -> bool:
    """Whether an earlier attempt rules out another. A chunk that is run again finds its own attempts here."""
    earlier = [attempt for attempt in history if attempt.status != Status.FAILED]
    if own := next((attempt for attempt in earlier if attempt.run_id == ctx.run_id), None):
        if own.status == Status.IN_FLIGHT:
            _conclude(own, Status.UNCERTAIN, INTERRUPTED)
        _report(ctx, letter, own)
        return True
    if reason := next(filter(None, map(letter.made_needless_by, earlier)), ""):
        ctx.ineligible(letter.key, reason)
    return bool(reason)


def _written(ctx: Context, letter: Letter) -> EmailMessage | None:
    account = letter.account
    try:
        validate_email(account.email)
        return letter.write()
    except ValidationError:
        ctx.reject(letter.key, f"The account {account.reference} has no valid e-mail address. Give it one.")
    except CannotRender as error:
        ctx.reject(letter.key, str(error))
    return None


def _deliver(ctx: Context, letter: Letter, message: EmailMessage, attempt: Delivery, server: MailServer) -> None:
    if ctx.preview:
        letter.count()
        return
    try:
        server.connect()
        attempt.status = Status.IN_FLIGHT
    except NotSent as error:
        attempt.status, attempt.detail = Status.FAILED, str(error)
    try:
        with transaction.atomic(durable=True):
            attempt.save()
    except IntegrityError:
        ctx.skip(letter.key, "Another run has just taken it.")
        return
    if attempt.status == Status.IN_FLIGHT:
        try:
            server.send(message)
        except NotSent as error:
            _conclude(attempt, Status.FAILED, str(error))
        except MaybeSent as error:
            _conclude(attempt, Status.UNCERTAIN, str(error))
        else:
            _conclude(attempt, Status.SENT)
    _report(ctx, letter, attempt)


def _conclude(attempt: Delivery, status: str, detail: str = "") -> None:
    attempt.status, attempt.detail = status, detail
    Delivery.objects.filter(pk=attempt.pk).exclude(status=Status.SENT).update(status=status, detail=detail)


def _report(ctx: Context, letter: Letter, attempt: Delivery) -> None:
    if attempt.status == Status.SENT:
        letter.count()
    elif attempt.status == Status.FAILED:
        ctx.reject(letter.key, attempt.detail)
    else:
        ctx.reject(letter.key, f"It is uncertain whether it arrived, so it is not sent again unasked. {attempt.detail}")
