"""Sellers and buyers as documents name them."""

from collections.abc import Iterable, Mapping
from datetime import date
from functools import cache, lru_cache
from typing import Any, NamedTuple

from billing.db.sql import as_array, fetch
from billing.models import Account, Company


class Party(NamedTuple):
    """A company or an account: as it is now, or as a document froze it. What it does not have is empty."""

    reference: str = ""
    name: str = ""
    address: str = ""
    postcode: str = ""
    city: str = ""
    region: str = ""
    country: str = ""
    tax_id: str = ""
    email: str = ""
    peppol_id: str = ""
    buyer_reference: str = ""
    language: str = ""
    send_as: str = ""
    payment_terms: str = ""
    mandate: str = ""
    iban: str = ""
    phone: str = ""
    contact: str = ""
    currency: str = ""
    bic: str = ""
    creditor_id: str = ""
    registration: str = ""
    footer: str = ""
    logo_id: int | None = None  # last, as the only one that is no text

    @classmethod
    def thawed(cls, copy: Mapping[str, Any]) -> "Party":
        return cls(**{name: value for name, value in copy.items() if name in cls._fields})

    @property
    def text(self) -> str:
        """All of it that is text, run together."""
        return "".join(self[:-1])

    def frozen(self, model: type[Account | Company]) -> dict[str, Any]:
        return {name: self[position] for name, position in _frozen_fields(model) if self[position]}

    def filled_from(self, other: "Party", *names: str) -> "Party":
        return self._replace(**{name: getattr(other, name) for name in names if not getattr(self, name)})

    def home_currency(self, day: date) -> str:
        """Empty for a company that has neither a currency nor a country."""
        return self.currency or currency_of(self.country, day)


def load_parties(model: type[Account | Company], ids: Iterable[int]) -> dict[int, Party]:
    sql = f"SELECT id, {_select(model)} FROM {model._meta.db_table} WHERE id = ANY (%s::bigint[])"
    return {row[0]: Party(*row[1:]) for row in fetch(sql, as_array(ids))}


@cache
def _select(model: type[Account | Company]) -> str:
    own = {field.attname for field in model._meta.concrete_fields}
    last = max(position for position, name in enumerate(Party._fields) if name in own)
    return ", ".join(name if name in own else "''" for name in Party._fields[: last + 1])


@cache
def _frozen_fields(model: type[Account | Company]) -> list[tuple[str, int]]:
    return [(name, Party._fields.index(name)) for name in model.FROZEN]


@lru_cache(maxsize=1024)
def currency_of(country: str, day: date) -> str:
    from babel.numbers import get_territory_currencies

    # In the weeks in which a country changes over it has two, and the newer one counts.
    found = get_territory_currencies(country, day, include_details=True) if country else []
    return max(found, key=lambda each: each["from"] or date.min)["currency"] if found else ""
