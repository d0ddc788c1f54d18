"""Where a webhook may be sent. Whoever can add one must not thereby reach the machines behind the firewall."""

import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from django.conf import settings

from billing.calc.errors import RuleError

LONGEST_URL = 2000
_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Some versions of Python call these global. The last stands for a cloud's own services on every machine in it.
_RESERVED = [
    *map(ip_network, ["192.0.0.0/24", "192.88.99.0/24", "2001::/23", "2002::/16", "3fff::/20", "168.63.129.16/32"])
]


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        if address.ipv4_mapped or address in _NAT64:
            return is_public(IPv4Address(address.packed[-4:]))
        if address not in _GLOBAL_UNICAST:
            return False
    return address.is_global and not address.is_multicast and not any(address in each for each in _RESERVED)


def objection_to(address: str) -> str:
    if settings.WEBHOOKS_TO_PRIVATE_ADDRESSES or is_public(ip_address(address)):
        return ""
    return f"{address} is a private or loopback address. Set WEBHOOKS_TO_PRIVATE_ADDRESSES=true to allow it."


def check_url(url: str) -> str:
    """Raises RuleError, or returns a warning if there is one. What a name stands for is judged again at each use."""
    host, warnings = _host_of(url), []
    try:
        found = {str(info[4][0]) for info in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)}
    except UnicodeError:
        raise RuleError(f"“{host}” is not a host name.", "url") from None
    except OSError:
        found = set()
        warnings.append(f"The name {host} was not found. Deliveries will fail until it is.")
    if objection := next(filter(None, map(objection_to, sorted(found))), ""):
        raise RuleError(objection if host in found else f"{host} is refused: {objection}", "url")
    if urlsplit(url).scheme == "http" and not settings.WEBHOOKS_TO_PRIVATE_ADDRESSES:
        warnings.append("With http, anyone on the way can read the events. Prefer https.")
    return " ".join(warnings)


def _host_of(url: str) -> str:
    try:
        parts = urlsplit(url)
        is_sound = parts.scheme in ("http", "https") and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound or not parts.hostname or not url.isprintable() or " " in url or "\\" in url:
        raise RuleError("Give a URL such as https://crm.example.com/hooks/tallyrun.", "url")
    if len(url) > LONGEST_URL:
        raise RuleError(f"A URL may have up to {LONGEST_URL:,} characters.", "url")
    if parts.username is not None:
        raise RuleError("Leave the user and password out of the URL. The signature shows who sent an event.", "url")
    return parts.hostname
