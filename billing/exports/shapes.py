"""An export's columns as the fields of a JSON object: the same names and values, with null for an empty cell."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from django.core.exceptions import FieldDoesNotExist
from django.db import models

from billing.calc.money import currency_places, plain
from billing.exports.base import Export, Out, money, number, text, yes_or_no
from billing.text.formulas import without_apostrophe

Json = dict[str, Any]
# A time is a kind of date, so it comes first.
_KINDS = {
    models.DateTimeField: datetime,
    models.DateField: date,
    models.DecimalField: Decimal,
    models.BooleanField: bool,
    models.IntegerField: int,
}


class Shape(NamedTuple):
    """A field's type is an annotation, a Shape, or a list that holds the Shape of its items."""

    name: str
    fields: Mapping[str, Any]


def source_of(column: Out) -> Any:
    return column.name if column.source is None else column.source


class Sheet:
    """Some columns of a model's records."""

    def __init__(self, model: type[models.Model], columns: Iterable[Out], order: Sequence[str] = ("id",)) -> None:
        self.model, self.columns, self._order = model, list(columns), order
        self.fields = {column.name: type_of(model, column) for column in self.columns}
        self._writers = [(column.name, _writer(column)) for column in self.columns]

    @classmethod
    def of(cls, export: Export) -> "Sheet":
        return cls(export.model, export.columns, export.order)

    def load(self, keys: Collection[int]) -> dict[int, Json]:
        return {key: record for key, (record,) in self.load_by("pk", keys).items()}

    def load_by(self, owner: str, keys: Collection[int]) -> dict[int, list[Json]]:
        """The records of each of these owners."""
        records = self.model._default_manager.filter(**{f"{owner}__in": keys}).order_by(*self._order)
        found = defaultdict(list)
        for *row, key in records.values_list(*map(source_of, self.columns), owner):
            found[key].append(self.record(row))
        return found

    def record(self, row: Sequence[Any]) -> Json:
        record = dict(zip(self.fields, row, strict=True))
        for name, write in self._writers:
            record[name] = None if (value := record[name]) is None or value == "" else write(value, record)
        return record


def time_text(moment: datetime | None) -> str | None:
    return moment.isoformat() if moment else None


def _writer(column: Out) -> Callable[[Any, Json], Any]:
    if column.written is money:
        return lambda amount, record: plain(amount, currency_places(record["currency"]))
    if column.written is number:
        return lambda value, _: plain(value)
    if column.written in (text, yes_or_no):
        return lambda value, _: value if isinstance(value, str | int) else _spelled(value)
    return lambda value, _: (written := column.written(value)) and without_apostrophe(written)


def _spelled(value: object) -> str:
    return value.isoformat() if isinstance(value, date) else str(value)


def type_of(model: Any, column: Out) -> Any:
    """By the model field that it shows. Whatever is worked out in some other way may be null."""
    field: Any = None
    source, may_be_empty = source_of(column), False
    try:
        for name in source.split("__") if isinstance(source, str) else ():
            field = model._meta.get_field(name)
            model = field.related_model
            may_be_empty |= field.null or (field.blank and field.empty_strings_allowed)
    except FieldDoesNotExist:
        field = None
    kind: Any = next((kind for base, kind in _KINDS.items() if isinstance(field, base)), str)
    if column.written in (money, number):
        kind = Decimal
    elif field and field.choices:
        kind = Literal[tuple(value for value, _ in field.flatchoices if value)]
    return kind | None if may_be_empty or not field else kind
