"""Dates as people and spreadsheets write them."""

import re
import unicodedata
from contextlib import suppress
from datetime import date, datetime, timedelta

_TIME = re.compile(r"(?:T|,? +)\d\d?:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[AP]M)? ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)?$", re.I)
_WEEKDAY_OR_ORDINAL = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\b|(?<=\d)(?:st|nd|rd|th)\b|(?<=sep)t\b", re.I)
_SEPARATORS = re.compile(r"[-/., 年月日]+")
# 26-01-15 could begin with its year, so with dashes the year must be written in full.
_YEAR_LAST = re.compile(r"\d\d?[-/. ]+\d\d?[-/. ]+\d{4}\.?|\d\d?[/.]\d\d?[/.]\d\d")
_YEAR_FIRST = ("%Y %m %d", "%Y %b %d")
_MONTH_NAMED = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%d %B %y")
_BY_ORDER = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y")}

_SPREADSHEET_EPOCH = date(1899, 12, 30)
_SERIALS = range(32874, 73051)  # 1990 to 2099: any other number is more likely a slip than a date


def readings(text: str) -> dict[str, date]:
    """What the text means in each order of day and month under which it is a date. A time of day is dropped."""
    text = _TIME.sub("", unicodedata.normalize("NFKC", text[:60]))
    words = _SEPARATORS.sub(" ", _WEEKDAY_OR_ORDINAL.sub("", text)).strip()
    if _YEAR_LAST.fullmatch(text):
        return {order: day for order, formats in _BY_ORDER.items() if (day := _parsed(words, formats))}
    if re.fullmatch(r"[0-9]{5}(\.0+)?", text) and int(text[:5]) in _SERIALS:
        return dict.fromkeys(_BY_ORDER, _SPREADSHEET_EPOCH + timedelta(days=int(text[:5])))
    if re.fullmatch(r"[0-9]{8}", text):
        words = f"{text[:4]} {text[4:6]} {text[6:]}"
    day = _parsed(words, _YEAR_FIRST + _MONTH_NAMED)
    return dict.fromkeys(_BY_ORDER, day) if day else {}


def _parsed(words: str, formats: tuple[str, ...]) -> date | None:
    for form in formats:
        with suppress(ValueError):
            return datetime.strptime(words, form).date()
    return None
