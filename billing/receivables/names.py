"""Comparing a payer's name, as a bank gives it, with an account's."""

import re
from functools import lru_cache

from billing.receivables.numbers import tidied

_WORD = re.compile(r"[^\W_]+")
_SAYS_NOTHING = frozenset(
    "AB AG APS AS BV CO CORP EG EK EV GBR GMBH INC KG LIMITED LLC LLP LTD MBH NV OHG OY PLC SA SARL SAS SE SL SPA SRL "  # noqa: SIM905
    "UG AND EN ET THE UND".split()
)
_SHORTEST_CUT = 20  # Banks cut names short, but not shorter than this.


@lru_cache(maxsize=4096)
def words_of(name: str) -> tuple[str, ...]:
    """Without legal forms, and with Müller, MUELLER and MULLER alike."""
    text = re.sub(r"(?<=[AOU])E", "", tidied(name).replace(".", ""))
    return tuple(word for word in _WORD.findall(text) if word not in _SAYS_NOTHING)


def is_same(payer: str, name: str) -> bool:
    given, known = "".join(words_of(payer)), "".join(words_of(name))
    return bool(given) and (given == known or (len(payer) >= _SHORTEST_CUT and known.startswith(given)))


def resembles(payer: str, name: str) -> bool:
    given, known = set(words_of(payer)), set(words_of(name))
    return bool(given and known) and (given <= known or known <= given or is_same(payer, name))
