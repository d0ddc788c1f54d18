"""What a request may send. The fields are an import's columns, and their values pass the same checks."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import date
from decimal import Context, Decimal
from functools import lru_cache, partial
from typing import Annotated, Any, NotRequired

from django.db import models
from django.http import HttpRequest
from ninja.parser import Parser
from pydantic import BeforeValidator, ConfigDict, Field, PlainValidator, WithJsonSchema, with_config
from typing_extensions import TypedDict

from billing.api.limits import LARGEST_BODY, MOST_ITEMS
from billing.api.problems import Problem
from billing.imports.faults import BadCell, quoted
from billing.imports.reading.cells import has_control_character, tidy
from billing.imports.reading.columns import Choice, Column, Number

DECIMAL_PATTERN = r"^-?[0-9]{1,40}(\.[0-9]{1,40})?$"
DECIMAL_SCHEMA = {"type": "string", "pattern": DECIMAL_PATTERN, "examples": ["1.00"]}
_DECIMAL, _DATE = re.compile(DECIMAL_PATTERN), re.compile("[0-9]{4}-[0-9]{2}-[0-9]{2}")
_EXACT = Context(prec=100)


class StrictParser(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        try:
            return json.loads(request.body, object_pairs_hook=_without_repeats)
        except RecursionError:
            raise Problem(422, "The body is nested too deeply.") from None
        except ValueError as error:
            raise Problem(422, f"The body is not JSON in UTF-8. {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(values := dict(pairs)) < len(pairs):
        name = next(name for name, _ in pairs if values.pop(name, values) is values)
        raise Problem(422, f"An object has the field {quoted(name)} twice.")
    return values


def read_body(request: HttpRequest) -> None:
    """Up to the limit. Django would take a body that comes in chunks, with no length, for an empty one."""
    length = request.headers.get("Content-Length", "")
    if not length and request.META.get("wsgi.input_terminated"):
        request._body = request.META["wsgi.input"].read(LARGEST_BODY + 1)
        length = str(len(request._body))
    if length.isdecimal() and int(length) > LARGEST_BODY:
        raise Problem(413, f"A body may have up to {LARGEST_BODY >> 20} MB. Send less at a time.")


def text(given: object) -> str:
    """Spelled as a file's cell would be, so that both doors reach the same record."""
    if type(given) is not str:
        raise BadCell("This must be a string.")
    if given.isascii() and given.isprintable():
        return given.strip()
    if has_control_character(tidied := tidy(given.replace("\r\n", "\n").strip())):
        raise BadCell(f"{quoted(given)} holds a control character.")
    return tidied


@lru_cache(1024)
def _day(given: str) -> date:
    try:
        return date.fromisoformat(given if _DATE.fullmatch(given) else "")
    except ValueError:
        raise BadCell(f"{quoted(given)} is not a date. Write it like 2026-12-31.") from None


def day(given: object) -> date:
    return _day(text(given))


def _decimal(column: Number, places: int, given: object) -> Decimal:
    # A JSON number has usually been through a binary float already.
    if type(given) is not str or not _DECIMAL.fullmatch(given):
        raise BadCell('This must be a decimal number in a string, such as "19.99".')
    number = Decimal(given).normalize(_EXACT) or Decimal(0)
    return column.fitted(number, places) if -int(number.as_tuple().exponent) > places else number


def _whole_number(least: int, given: object) -> int:
    if type(given) is not int or given < least:
        raise BadCell(f"This must be a whole number of {least} or more.")
    return given


def _boolean(given: object) -> bool:
    if type(given) is not bool:
        raise BadCell("This must be true or false.")
    return given


def _reading(column: Column) -> tuple[Callable[[Any], Any], dict[str, Any]]:
    """How its JSON value is read, and the schema that says so."""
    field = column.field
    if isinstance(column, Number) and isinstance(field, models.DecimalField):
        return partial(_decimal, column, field.decimal_places), DECIMAL_SCHEMA
    if isinstance(column, Number):
        return partial(_whole_number, column.least), {"type": "integer", "minimum": column.least}
    if isinstance(field, models.BooleanField):
        return _boolean, {"type": "boolean"}
    if isinstance(field, models.DateField):
        return day, {"type": "string", "format": "date"}
    schema: dict[str, Any] = {"type": "string", **({"minLength": 1} if column.required else {})}
    if isinstance(column, Choice):
        schema["enum"] = [value for value, _ in field.flatchoices]
    return lambda given: column.read(tidied, "") if (tidied := text(given)) else None, schema


def cell(column: Column) -> Any:
    """The annotation of a column's field. Null, like an empty string, stands for the column's default."""
    read, schema = _reading(column)

    def value_of(given: object) -> Any:
        if given is not None and given != "" and (value := read(given)) is not None:
            return column.checked(value)
        if column.required:
            raise BadCell("This needs a value.")
        return column.default

    remembered = lru_cache(256, typed=True)(value_of)  # Most fields repeat a few values.
    described = schema if column.required else {"anyOf": [schema, {"type": "null"}]}
    return Annotated[
        Any,
        PlainValidator(lambda given: (value_of if isinstance(given, dict | list) else remembered)(given)),
        WithJsonSchema(described | ({"description": str(column.field.help_text)} if column.field.help_text else {})),
    ]


def cells(columns: Iterable[Column], *, all_optional: bool = False) -> dict[str, Any]:
    return {
        column.name: cell(column) if column.required and not all_optional else optional(cell(column))
        for column in columns
    }


def optional(annotation: Any) -> Any:
    return NotRequired[annotation]


def body(name: str, fields: Mapping[str, Any], example: Any = None) -> Any:
    """An object that takes no other field, so that a misspelt `quantity` cannot bill 1."""
    config = ConfigDict(extra="forbid", json_schema_extra={"examples": [example]} if example else None)
    return with_config(config)(TypedDict(name, fields))  # type: ignore[operator]


def many(item: Any, *, fewest: int = 0) -> Any:
    return Annotated[list[item], Field(min_length=fewest, max_length=MOST_ITEMS), BeforeValidator(_not_too_many)]


def _not_too_many(given: Any) -> Any:
    if isinstance(given, list) and len(given) > MOST_ITEMS:
        raise Problem(413, f"A list may have up to {MOST_ITEMS:,} items, and this one has {len(given):,}.")
    return given


Text = Annotated[str, PlainValidator(text), WithJsonSchema({"type": "string"})]
Day = Annotated[date, PlainValidator(day), WithJsonSchema({"type": "string", "format": "date"})]
Flag = Annotated[bool, PlainValidator(_boolean), WithJsonSchema({"type": "boolean"})]
# What a reply has and a request cannot set. A record may be sent back as it was read.
ReadOnly = Annotated[Any, WithJsonSchema({"readOnly": True})]
