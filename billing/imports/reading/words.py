"""Words and references as people write them."""

import re
import unicodedata
from functools import cache

from billing.imports.faults import BadCell, quoted
from billing.models.parties import Language

_YES_OR_NO = {
    **dict.fromkeys(["yes", "y", "true", "t", "1", "x", "on", "ja", "wahr", "oui", "vrai", "si", "sí"], True),
    **dict.fromkeys(["no", "n", "false", "f", "0", "off", "nein", "nee", "falsch", "non", "faux"], False),
}
_TERMS = {
    "+1d": "daily day",
    "+7d": "weekly week",
    "+14d": "fortnightly",
    "+1M": "monthly month",
    "+3M": "quarterly quarter",
    "+6M": "halfyearly semiannual semiannually",
    "+12M": "yearly year annual annually",
}
_TERM_OF_WORD = {word: term for term, words in _TERMS.items() for word in words.split()}
_FILLERS = re.compile(r"\b(?:due|payable|on|upon|at|of|the|invoice)\b", re.IGNORECASE)
_PAYMENT_TERMS = {
    **dict.fromkeys(["receipt", "immediate", "immediately", "immediatepayment", "sofort"], "+0d"),
    **dict.fromkeys(["endmonth", "eom"], "ME"),
    "endnextmonth": "ME+1M",
    "15thnextmonth": "MB+1M+14d",
}
_ROUNDED_BY_A_SPREADSHEET = re.compile(r"\d(?:[.,]\d+)?E\+\d\d")


def folded(text: str) -> str:
    """Without case, spaces or punctuation, so that “Start Date” meets start_date."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).casefold()))


def reference(text: str) -> str:
    if "\n" in text or "\t" in text:
        raise BadCell(f"{quoted(text)} holds a line break or a tab, which a reference cannot.")
    if "+" in text and _ROUNDED_BY_A_SPREADSHEET.fullmatch(text):
        raise BadCell(f"{quoted(text)} is a long number that a spreadsheet has rounded. Format the column as text.")
    return text


def one_line(text: str) -> str:
    return re.sub(r"\s*[\n\t]\s*", " ", text)


def code(text: str) -> str:
    return unicodedata.normalize("NFKC", one_line(text)).upper()


def yes_or_no(text: str) -> bool:
    word = text.casefold().removesuffix(".0")
    if word not in _YES_OR_NO:
        raise BadCell(f"{quoted(text)} is neither yes nor no.")
    return _YES_OR_NO[word]


def term(text: str) -> str:
    """In one spelling, so that two files that say the same are seen to."""
    if folded(text) in _TERM_OF_WORD:
        return _TERM_OF_WORD[folded(text)]
    spelled = "".join(code(text).split())
    if match := re.fullmatch(r"\+?([0-9]+)(D|W|M|Y|DAYS?|WEEKS?|MONTHS?|YEARS?)", spelled):
        spelled = f"+{match[1]}{match[2][0]}"
    return re.sub(r"(?<=[0-9])D(?=$|\+)", "d", spelled) if re.match(r"\+|[WMQHY][BE]($|[+-])", spelled) else text


def payment_terms(text: str) -> str:
    if named := _PAYMENT_TERMS.get(folded(_FILLERS.sub("", text.replace("_", " ")))):
        return named
    match = re.fullmatch(r"(?:net|\+)? ?([0-9]+) ?(?:d|days?)?(?: net)?(,? (?:eom|end of month))?", text, re.I)
    return f"+{match[1]}d{'+ME' if match[2] else ''}" if match else term(text)


def country(text: str) -> str:
    return code(text) if len(text) == 2 else _countries_by_name().get(folded(text), text)


@cache
def _countries_by_name() -> dict[str, str]:
    from babel import Locale

    return {folded(name): territory for territory, name in Locale("en").territories.items() if territory.isalpha()}


def language(text: str) -> str:
    """By its code, with or without a region (de-CH), or by its name in English or in itself."""
    word = folded(re.split("[-_(]", text)[0])
    if word not in _languages_by_name():
        raise BadCell(f"{quoted(text)} is not one of {', '.join(Language.values)}.")
    return _languages_by_name()[word]


@cache
def _languages_by_name() -> dict[str, str]:
    from babel import Locale

    return {
        folded(str(name)): code
        for code, label in Language.choices
        for name in (code, label, Locale(code).language_name)
    }


def tax_codes(text: str) -> tuple[str, ...]:
    codes = tuple(part.strip() for part in text.split("+"))
    if "" in codes or len(set(codes)) < len(codes):
        raise BadCell(f"{quoted(text)} must name each tax code once, joined by +.")
    return codes
