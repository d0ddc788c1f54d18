"""The column map of a contract's closed month."""

import json
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from billing.calc.money import ZERO
from billing.calc.recognition import Standing
from billing.db.sql import as_array
from billing.db.table import Column, Table
from billing.models.closing import ContractRevenue


@dataclass(slots=True)
class ContractMonth:
    contract_id: int
    currency: str
    billed: Decimal
    brought_in: Decimal
    recognised: Decimal
    balance: Decimal
    mrr: Decimal
    goes_on: bool
    to_earn: list[Decimal]
    standings: list[Standing]


def standings_as_json(standings: list[Standing]) -> str:
    """Amounts are written as numbers, which PostgreSQL keeps exact."""
    listed = (
        f'[{line},{product},{balance},{brought_in},{earned},{final},"{since}",{document}]'
        for line, product, balance, brought_in, earned, final, since, document in standings
    )
    return f"[{','.join(listed)}]"


_decode = json.JSONDecoder(parse_float=Decimal).decode


def standings_from_json(text: str) -> dict[int, Standing]:
    """By line id, as the next close takes them up."""
    return {
        line: Standing(
            line, product, Decimal(balance), ZERO, Decimal(earned), Decimal(final), date.fromisoformat(since), document
        )
        for line, product, balance, _, earned, final, since, document in _decode(text)
    }


CONTRACT_MONTHS = Table(
    ContractRevenue,
    ContractMonth,
    "r",
    to_earn=Column("to_earn", encode=lambda month: as_array(month.to_earn)),
    standings=Column("standings", encode=lambda month: standings_as_json(month.standings)),
)
