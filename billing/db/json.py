"""JSON as the database is given it."""

from decimal import Decimal

import orjson

from billing.calc.money import plain


def _unusual(value: object) -> object:
    if isinstance(value, Decimal):
        return plain(value)
    return list(value) if isinstance(value, tuple) else str(value)


def as_json(value: object) -> str:
    """Decimals become text, so that they stay exact."""
    return orjson.dumps(value, default=_unusual).decode()
