"""Money as people read it, the same on pages, in PDFs and in mail."""

from decimal import Decimal, localcontext
from functools import lru_cache

from billing.calc.money import EXACT, currency_places

LOCALE = "en"


@lru_cache(maxsize=1024)  # A document is put into words for its PDF, and again for its mail.
def money_text(amount: Decimal | int, currency: str, *, symbol: bool = True) -> str:
    """Such as €1,234.50 or KWD 12.500. Nothing is rounded away: a unit price keeps its further places."""
    from babel.numbers import format_currency

    digits = "#,##0." + "0" * currency_places(currency)
    with localcontext(EXACT):
        text = format_currency(
            amount or 0,  # never "-0.00"
            currency,
            ("¤" if symbol else "") + digits.rstrip("."),
            LOCALE,
            currency_digits=False,
            decimal_quantization=False,
        )
    # A symbol that ends in a letter needs a space before the digits.
    first = next(position for position, character in enumerate(text) if character.isdigit())
    return f"{text[:first]}\N{NO-BREAK SPACE}{text[first:]}" if text[:first][-1:].isalpha() else text
