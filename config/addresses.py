"""E-mail addresses as SMTP carries them."""

from django.core.exceptions import ValidationError
from django.core.validators import validate_email


def ascii_address(address: str) -> str:
    """Raises ValueError for what is no address, or has other letters than ASCII before its @.

    Python and Django follow IDNA 2003, under which straße.example becomes strasse.example: someone else's domain.
    """
    local, _, domain = address.rpartition("@")
    try:
        if not domain.isascii():
            import idna

            domain = idna.encode(domain, uts46=True).decode()
        encoded = f"{local}@{domain}".encode("ascii").decode()
        validate_email(encoded)
    except (UnicodeError, ValidationError):
        raise ValueError(f"{address!r} is not an e-mail address that mail can be sent to") from None
    return encoded
