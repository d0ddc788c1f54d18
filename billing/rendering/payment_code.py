"""The QR code from which a banking app fills in a SEPA transfer (EPC069-12, version 002)."""

from decimal import Decimal
from functools import lru_cache

from billing.rendering.content import Content

LARGEST_AMOUNT = Decimal("999999999.99")
LONGEST_NAME, MOST_BYTES = 70, 331


def payment_code(content: Content) -> str:
    """As SVG, or empty unless the document asks for a transfer in euros."""
    import segno

    seller = content.seller
    is_asked = content.is_payable and not content.is_draft and content.currency == "EUR"
    if not is_asked or content.total > LARGEST_AMOUNT or not (iban := _valid_iban(seller.iban)):
        return ""
    payee = [seller.bic.replace(" ", "").upper(), seller.name[:LONGEST_NAME], iban]
    data = "\n".join(["BCD", "002", "1", "SCT", *payee, f"EUR{content.total:.2f}", "", "", content.number]).encode()
    if len(data) > MOST_BYTES:
        return ""
    # Any mask can be read. Trying all eight for the best one would take as long as printing the invoice.
    code = segno.make_qr(data, error="m", mode="byte", boost_error=False, mask=2)
    return f"""<svg xmlns="http://www.w3.org/2000/svg" {code.svg_inline(light="#fff").removeprefix("<svg ")}"""


@lru_cache(maxsize=64)
def _valid_iban(text: str) -> str:
    """Release 0.1 let a file give a wrong one."""
    from stdnum import iban

    return iban.compact(text) if iban.is_valid(text) else ""
