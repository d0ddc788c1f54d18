"""The QR code from which a banking app fills in a SEPA transfer (EPC069-12, version 002)."""

import re
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache

from billing.rendering.content import Content

LARGEST_AMOUNT = Decimal("999999999.99")
LONGEST_NAME, MOST_BYTES = 70, 331
QUIET_ZONE = 4
_DARK = re.compile(b"\x01+")


def payment_code(content: Content) -> str:
    """As SVG, or empty unless the document asks for a transfer in euros."""
    import segno

    seller = content.seller
    is_asked = content.is_payable and not content.is_draft and content.currency == "EUR" and not content.announces_debit
    if not is_asked or content.total > LARGEST_AMOUNT or not (iban := _valid_iban(seller.iban)):
        return ""
    payee = [seller.bic.replace(" ", "").upper(), seller.name[:LONGEST_NAME], iban]
    data = "\n".join(["BCD", "002", "1", "SCT", *payee, f"EUR{content.total:.2f}", "", "", content.number]).encode()
    if len(data) > MOST_BYTES:
        return ""
    # Any mask can be read. Trying all eight for the best one would take as long as printing the invoice.
    return _as_svg(segno.make_qr(data, error="m", mode="byte", boost_error=False, mask=2).matrix)


def _as_svg(rows: Sequence[bytearray]) -> str:
    """A stroke for each run of dark modules. segno's own writer takes three times as long."""
    runs = (f"M{run.start()} {y}.5H{run.end()}" for y, row in enumerate(rows) for run in _DARK.finditer(row))
    corner, size = -QUIET_ZONE, len(rows) + 2 * QUIET_ZONE
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{corner} {corner} {size} {size}">'
        f'<rect x="{corner}" y="{corner}" width="{size}" height="{size}" fill="#fff"/>'
        f'<path stroke="#000" d="{"".join(runs)}"/></svg>'
    )


@lru_cache(maxsize=64)
def _valid_iban(text: str) -> str:
    """Release 0.1 let a file give a wrong one."""
    from stdnum import iban

    return iban.compact(text) if iban.is_valid(text) else ""
