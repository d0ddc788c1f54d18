"""A working says how an amount was arrived at: a code with values, some of which are workings themselves."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from billing.calc.money import plain

Stored = dict[str, Any] | str | None


@dataclass(slots=True, init=False)
class Working:
    code: str
    values: dict[str, Any]

    def __init__(self, code: str, **values: "Decimal | int | str | Working | list[Working]") -> None:
        self.code, self.values = code, values

    def repeats(self, quantity: Decimal, unit_price: Decimal | None) -> bool:
        """Whether it says no more than a document line's own columns do."""
        return self.code == "units" and self.values["price"] == unit_price and self.values["quantity"] == abs(quantity)

    def as_stored(self) -> dict[str, Any]:
        return {"code": self.code, **{name: _stored(value) for name, value in self.values.items()}}

    @classmethod
    def from_stored(cls, stored: Stored, quantity: Decimal, unit_price: Decimal | None) -> "Working":
        """A working that repeats its line's columns is stored as nothing. Release 0.1 stored English text."""
        if stored is None:
            assert unit_price is not None
            return cls("units", quantity=abs(quantity), price=unit_price)
        return cls("text", text=stored) if isinstance(stored, str) else _restored(stored)


def _stored(value: Any) -> Any:
    if isinstance(value, Working):
        return value.as_stored()
    if isinstance(value, list):
        return list(map(_stored, value))
    return plain(value) if isinstance(value, Decimal) else value


def _restored(value: Any) -> Any:
    if isinstance(value, dict):
        values = {name: each if name in ("code", "text") else _restored(each) for name, each in value.items()}
        return Working(**values)
    if isinstance(value, list):
        return list(map(_restored, value))
    return Decimal(value) if isinstance(value, str) else value
