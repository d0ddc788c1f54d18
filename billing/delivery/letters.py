"""What is to be sent for one record, and who is still to get it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from django.core.mail import EmailMessage

from billing.models import Account, Delivery
from billing.models.parties import addresses_in


@dataclass(kw_only=True)
class Letter:
    key: int
    account: Account
    write: Callable[[], EmailMessage]
    count: Callable[[], None]
    # Whether an earlier attempt for the same record was at this very letter, and not at another reminder, say.
    was_meant_by: Callable[[Delivery], bool] = lambda attempt: True
    columns: dict[str, Any] = field(default_factory=dict)  # more fields of its Delivery rows

    @property
    def recipients(self) -> list[str]:
        return addresses_in(self.account.email)


def still_to_try(recipients: Sequence[str], attempts: Sequence[Delivery], *, is_asked_for: bool) -> list[str]:
    """Given the attempts at a letter, oldest first.

    An address that may have it never gets it again, and one that was refused waits until someone asks. Once anyone
    may have it, it goes only to those it failed for: an address added to an account is not sent the account's past.
    """
    latest = {attempt.recipient: attempt for attempt in attempts}
    reached = {attempt.recipient for attempt in attempts if attempt.perhaps_arrived}
    refused = {address for address, attempt in latest.items() if attempt.fault == Delivery.Fault.REFUSED}
    return [
        address
        for address in recipients
        if address not in reached and (address in latest or not reached) and (is_asked_for or address not in refused)
    ]
