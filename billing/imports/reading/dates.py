"""Dates as people and spreadsheets write them."""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django.utils.timezone import get_default_timezone

_TIME = re.compile(
    r"""(?:T|,?\ +) (?P<hour>\d\d?):(?P<minute>\d\d) (?::\d\d(?:[.,]\d+)?)? \ ? (?P<half>[AP]M\b)? \ ?
        (?: (?P<place>[a-z]+/[\w/+-]+) |
            (?P<utc>Z|UTC|GMT)? (?:(?P<sign>[+-])(?P<hours>[01]?\d)(?::?(?P<minutes>[0-5]\d))?)? )
        $""",
    re.IGNORECASE | re.VERBOSE,
)
# How other systems write "no date", and how a spreadsheet shows a 0 in a column of dates.
_ZERO = re.compile(r"0[0.,:/ T-]*Z?|00?[./]0?1[./](?:19)?00|0?1/00?/(?:19)?00|1900-01-00")
_WEEKDAY_OR_ORDINAL = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\b|(?<=\d)(?:st|nd|rd|th)\b|(?<=sep)t\b", re.I)
_SEPARATORS = re.compile(r"[-/., 年月日]+")
# 26-01-15 could begin with its year, so with dashes the year must be written in full.
_YEAR_LAST = re.compile(r"\d\d?[-/. ]+\d\d?[-/. ]+\d{4}\.?|\d\d?[/.]\d\d?[/.]\d\d")
_YEAR_FIRST = ("%Y %m %d", "%Y %b %d")
_MONTH_NAMED = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%d %B %y")
_BY_ORDER = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y")}

_SPREADSHEET_EPOCH = date(1899, 12, 30)
_SERIALS = range(32874, 73051)  # 1990 to 2099: any other number is more likely a slip than a date


class MovedDay(date):
    """The day here of a timestamp that has another in its own zone."""

    written: date


def as_written(value: object) -> object:
    return value.written if isinstance(value, MovedDay) else value


def is_zero(text: str) -> bool:
    return bool(_ZERO.fullmatch(text))


def readings(text: str) -> dict[str, date]:
    """What the text means in each order of day and month under which it is a date.

    A timestamp with a zone gives its day in TIME_ZONE. Any other time of day is dropped.
    """
    text = unicodedata.normalize("NFKC", text[:80])
    if not (clock := _TIME.search(text)):
        return _days(text)
    days = _days(text[: clock.start()])
    try:
        zone = _zone(clock)
        return {order: _day_here(day, clock, zone) for order, day in days.items()} if zone else days
    except (ZoneInfoNotFoundError, OSError, ValueError, OverflowError):
        return {}


def _zone(clock: re.Match[str]) -> tzinfo | None:
    if clock["sign"]:
        offset = timedelta(hours=int(clock["hours"]), minutes=int(clock["minutes"] or 0))
        return timezone(-offset if clock["sign"] == "-" else offset)
    return ZoneInfo(clock["place"]) if clock["place"] else UTC if clock["utc"] else None


def _day_here(day: date, clock: re.Match[str], zone: tzinfo) -> date:
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"].upper() == "PM" else 0)
    moment = datetime.combine(day, time(), zone) + timedelta(hours=hour, minutes=int(clock["minute"]))
    if (here := moment.astimezone(get_default_timezone())).date() == day:
        return day
    moved = MovedDay(here.year, here.month, here.day)
    moved.written = day
    return moved


@lru_cache(maxsize=4096)  # Timestamps differ where their days do not.
def _days(text: str) -> dict[str, date]:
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
