"""The apostrophe that keeps text from running as a formula when a spreadsheet opens a CSV file."""

import re

# Text that already has such apostrophes gets one more, so that reading it back gives the same text.
_LIKE_A_FORMULA = re.compile(r"'*\s*[=+\-@＝＋－＠\t\r\n]")


def as_text(text: str) -> str:
    return f"'{text}" if _LIKE_A_FORMULA.match(text) else text


def without_apostrophe(text: str) -> str:
    return text[1:] if text[0] == "'" and _LIKE_A_FORMULA.match(text) else text
