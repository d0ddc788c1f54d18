"""Finding document numbers in what a payer wrote.

A number's key is its letters and digits, in capitals. So “inv 000123”, “INV000123” and “INV-000↵123” all spell the key
of INV-000123. A key is spelled only by whole runs of letters and of digits, so “INV-0001234” does not.
"""

import re
import unicodedata
from collections.abc import Collection, Container, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

LONGEST_KEY = 60
_MOST_RUNS_BEFORE, _MOST_RUNS_AFTER, _LONGEST_GAP = 5, 8, 3

_RUN = re.compile(r"[0-9]+|[^\W\d_]+")
_DIGITS = re.compile(r"[0-9]+")
_MARKS = re.compile(r"[\u0300-\u036f\u00ad\u200b-\u200d]")  # accents, and characters that show as nothing
_DASHES = re.compile(r"[\u2010-\u2015\u2212]")
# What payers write right before a number, where a bank may have lost the space.
_LEAD_IN = re.compile(
    r"(?:RECHNUNG(?:EN|S)?|INVOICES?|FACTURES?|FACTUUR|FACTUREN|FACTURA|FATTURA|ZAHLUNG|PAYMENT|BELEG|NUMMER|NUMBER"
    r"|REF|RNR|RG|RE|NR|NO|UND|AND|ET|EN)+"
)
_LETTERS_BEFORE = re.compile(r"([^\W\d_]+)(-?)\Z")
_ONE_LETTER = re.compile(r"[^\W\d_](?![^\W\d_])")
_MORE_DIGITS = re.compile(r"([-/._,])[0-9]")
_SUFFIX = re.compile(r"-[0-9]{1,3}(?![0-9.])")
_DATE = re.compile(r"[-/._,](?:[0-9]{1,2}[./][0-9]{1,2}[./]|20[0-9]{2}-[0-9]{2}-)")
_CREDITOR_REFERENCE = re.compile(r"(?<![^\W\d_])RF\s?[0-9]{2}")


class Trust(IntEnum):
    NONE = 0  # it is part of something longer
    IF_IT_AGREES = 1  # with the payer or the amount
    FULL = 2


class Reading(NamedTuple):
    """A stretch of a tidied text that may be a number."""

    key: str
    start: int
    end: int
    is_checked: bool = False  # it is a creditor reference whose check digits hold


def tidied(text: str) -> str:
    if not text.isascii():
        text = _DASHES.sub("-", _MARKS.sub("", unicodedata.normalize("NFKD", text)))
    return text.upper()


def key_of(number: str) -> str:
    return "".join(_RUN.findall(tidied(number)))


def readings(text: str, prefixes: Container[str]) -> list[Reading]:
    """`prefixes` are what the books' keys have before their first digit."""
    runs = [(run[0], *run.span()) for run in _RUN.finditer(text)]
    found = list(_creditor_references(text)) if "RF" in text else []
    for index, (digits, _, end) in enumerate(runs):
        if digits[0] > "9":
            continue
        for key, start in _beginnings(runs, index, prefixes):
            key, last = key + digits, end
            found.append(Reading(key, start, last))
            for run, run_start, run_end in runs[index + 1 : index + _MOST_RUNS_AFTER]:
                key, gap, last = key + run, text[last:run_start], run_end
                if len(key) > LONGEST_KEY or len(gap) > _LONGEST_GAP or "," in gap or ";" in gap:
                    break
                found.append(Reading(key, start, last))
    return found


def _beginnings(runs: Sequence[tuple[str, int, int]], index: int, prefixes: Container[str]) -> list[tuple[str, int]]:
    """The prefixes that stand before this run of digits, and where each starts."""
    found, letters = [("", runs[index][1])] if "" in prefixes else [], ""
    for run, start, _ in reversed(runs[max(index - _MOST_RUNS_BEFORE, 0) : index]):
        if run[0] <= "9":
            break
        letters = run + letters
        if letters in prefixes:
            found.append((letters, start))
        elif lead_in := _LEAD_IN.match(run):
            cuts = (cut for cut in range(2, lead_in.end() + 1) if cut < len(run) and letters[cut:] in prefixes)
            found += [(letters[cut:], start + cut) for cut in cuts if _LEAD_IN.fullmatch(run[:cut])]
    return found


def _creditor_references(text: str) -> Iterator[Reading]:
    """ISO 11649: RF, two check digits, and up to 21 characters of the creditor's, often printed in fours."""
    from stdnum import iso11649

    for head in _CREDITOR_REFERENCE.finditer(text):
        key = ""
        for run in _RUN.finditer(text, head.end(), head.end() + 40):
            if len(key := key + run[0]) <= 21 and key.isascii() and iso11649.is_valid(key_of(head[0]) + key):
                yield Reading(key, head.start(), run.end(), is_checked=True)


def is_as_written(text: str, reading: Reading, number: str) -> bool:
    """Whether its digits are grouped as the number's are."""
    return _DIGITS.findall(text, reading.start, reading.end) == _DIGITS.findall(tidied(number))


def trust_in(text: str, reading: Reading, number: str, others: Collection[Reading]) -> Trust:
    """How far a reading that spells this number's key can be taken for it. `others` spell numbers too."""
    key, start, end, is_checked = reading
    if is_checked:
        return Trust.FULL
    if key[-1] <= "9" and _ONE_LETTER.match(text, end):
        return Trust.NONE
    before, after = _LETTERS_BEFORE.search(text, max(start - 30, 0), start), _MORE_DIGITS.match(text, end)
    is_prefixed = bool(before and not _LEAD_IN.fullmatch(before[1]))
    if after and any(other.start == end + 1 and len(other.key) == len(key) for other in others) and after[1] in ",/":
        after = None  # a list
    if key[0] <= "9":
        is_listed = any(other.end == start - 1 and len(other.key) == len(key) for other in others)
        follows_digits = start > 1 and text[start - 1] in "-/._," and text[start - 2].isdigit()
        if (follows_digits and not (is_listed and text[start - 1] in ",/")) or (is_prefixed and not before[2]):  # type: ignore[index]
            return Trust.NONE
    if key.isdigit():
        is_regrouped = not is_as_written(text, reading, number) and not "".join(text[start:end].split()).isdigit()
        return Trust.NONE if after or is_regrouped else Trust.IF_IT_AGREES
    if after and _SUFFIX.match(text, end):
        return Trust.NONE
    runs_on = after and after[1] != "," and not _DATE.match(text, end)
    return Trust.IF_IT_AGREES if runs_on or (before and is_prefixed and len(before[1]) <= 3) else Trust.FULL


def slips(key: str) -> Iterator[tuple[str, bool]]:
    """The keys that a slip of one digit turns into this one, each with whether two digits changed places."""
    for index, digit in enumerate(key):
        if digit.isdigit():
            head, tail = key[:index], key[index + 1 :]
            yield from ((head + other + tail, False) for other in "0123456789" if other != digit)
            if tail[:1].isdigit() and tail[0] != digit:
                yield head + tail[0] + digit + tail[1:], True
