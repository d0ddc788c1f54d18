"""What the API answers, and the schemas that say so. A reply is sent as it was made, with no second pass over it."""

from decimal import Decimal
from functools import reduce
from operator import or_
from types import UnionType
from typing import Annotated, Any, get_args, get_origin

from django.http import HttpResponse, JsonResponse
from pydantic import WithJsonSchema
from typing_extensions import TypedDict

from billing.api.bodies import DECIMAL_SCHEMA
from billing.api.problems import Problem
from billing.exports.resources import Resource
from billing.exports.shapes import Json, Shape

_schemas: dict[str, Any] = {}


def reply(content: Json, status: int = 200, *, location: str = "") -> HttpResponse:
    headers = {"Location": location} if location else None
    return JsonResponse(content, status=status, headers=headers, json_dumps_params={"ensure_ascii": False})


def record(resource: Resource, key: Any) -> Json:
    if found := resource.load([key]):
        return found[key]
    raise not_found(resource, key)


def not_found(resource: Resource, name: object) -> Problem:
    return Problem(404, f"There is no {resource.model._meta.verbose_name} “{name}”.")


def schema(kind: Any) -> Any:
    """The annotation for a Shape, or for the type of one of its fields."""
    if isinstance(kind, Shape):
        if kind.name not in _schemas:
            fields = {name: schema(each) for name, each in kind.fields.items()}
            _schemas[kind.name] = TypedDict(kind.name, fields)  # type: ignore[operator]
        return _schemas[kind.name]
    if isinstance(kind, list):
        return list[schema(kind[0])]  # type: ignore[misc]
    if kind is Decimal:
        return Annotated[str, WithJsonSchema(DECIMAL_SCHEMA)]
    if isinstance(kind, UnionType):
        return reduce(or_, map(schema, get_args(kind)))
    if get_origin(kind) is dict:
        return dict[str, schema(get_args(kind)[1])]  # type: ignore[misc]
    return kind


def page_of(shape: Shape) -> Shape:
    return Shape(f"{shape.name}Page", {"items": [shape], "next": str | None})
