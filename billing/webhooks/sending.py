"""One signed request to a receiver."""

import errno
import socket
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import aiohttp
from standardwebhooks import Webhook as Signer

from billing.models import Webhook
from billing.webhooks.addresses import objection_to
from billing.webhooks.queue import Answer, Message

TIMEOUT_SECONDS = 15  # for the whole exchange, however slowly the bytes come
LONGEST_WAIT_SECONDS = 3600  # that a receiver may ask for
_REPLY_BYTES = 300


def open_session() -> aiohttp.ClientSession:
    """It takes no proxy from the environment, so the address that is judged is the receiver's."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(socket_factory=_socket_for),
        timeout=aiohttp.ClientTimeout(total=TIMEOUT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"Content-Type": "application/json", "User-Agent": "Tallyrun", "Accept-Encoding": "identity"},
        auto_decompress=False,
    )


def _socket_for(info: Any) -> socket.socket:
    """Called with the very address that is about to be connected to, so a name that has changed gains nothing."""
    family, kind, protocol, _, (address, *_) = info
    if objection := objection_to(address):
        raise OSError(errno.EACCES, objection)
    return socket.socket(family, kind, protocol)


async def send(session: aiohttp.ClientSession, webhook: Webhook, message: Message) -> Answer:
    now = datetime.now(UTC)
    headers = {
        "webhook-id": message.event_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Signer(webhook.secret).sign(message.event_id, now, message.body),
    }
    try:
        async with session.post(webhook.url, data=message.body, headers=headers, allow_redirects=False) as reply:
            return await _answer(reply)
    except TimeoutError:
        return Answer(None, f"No answer within {TIMEOUT_SECONDS} seconds.")
    except (aiohttp.ClientError, OSError, ValueError) as error:
        return Answer(None, _printable(_cause(error)))


async def _answer(reply: aiohttp.ClientResponse) -> Answer:
    said = f"{reply.status} {reply.reason or ''}".strip()
    if 300 <= reply.status < 400:
        said += ". Redirects are not followed."
    elif reply.status >= 400 and (start := await reply.content.read(_REPLY_BYTES)):
        said += f": {start.decode(errors='replace')}"
    return Answer(reply.status, _printable(said), _seconds(reply.headers.get("Retry-After", "")))


def _cause(error: Exception) -> str:
    """Without the URL, which may be a secret."""
    if isinstance(error, aiohttp.InvalidURL):
        return "The URL cannot be used."
    if isinstance(error, aiohttp.ClientResponseError):
        return "The answer was not HTTP."
    if isinstance(error, aiohttp.ClientConnectorError):
        return str(error)
    return f"The connection was lost ({type(error).__name__})."


def _printable(text: str) -> str:
    return " ".join("".join(each if each.isprintable() else " " for each in text[:500]).split())


def _seconds(retry_after: str) -> float:
    """The header gives seconds, or a time."""
    if not retry_after:
        return 0
    try:
        is_number = retry_after.isdecimal()
        seconds = (
            int(retry_after) if is_number else (parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds()
        )
    except (ValueError, TypeError, OverflowError):
        return 0
    return min(max(seconds, 0), LONGEST_WAIT_SECONDS)
