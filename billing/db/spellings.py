"""Finding references whatever their case and accents, through the index that keeps them unique.

An index on the folded text would do the same, but every bill run would pay for it.
"""

import unicodedata
from collections import defaultdict
from functools import cache
from itertools import chain

from django.db.models import Model

from background.folding import folded
from billing.db.sql import fetch_set
from billing.models.fields import REFERENCE_LENGTH

# Letter by letter, each way to write it is tried, and only those that some reference begins with are kept.
_WALK = """
    WITH RECURSIVE spelt (reached, text) AS (
        SELECT 0, '' COLLATE "C"
        UNION
        SELECT until, text || letter
        FROM spelt JOIN unnest(%s::int[], %s::int[], %s::text[]) step (since, until, letter) ON since = reached
        WHERE starts_with(
            (SELECT min(t.{column}) FROM {table} t WHERE t.{column} >= spelt.text || letter AND t.{column} <> ''),
            text || letter
        )
    ) SELECT text FROM spelt WHERE reached = %s
"""


def spellings(model: type[Model], column: str, beginning: str) -> list[str]:
    """The ways in which the values of this column, which has the collation C, spell this beginning."""
    plain, steps = "", set()
    for letter in unicodedata.normalize("NFC", beginning[: REFERENCE_LENGTH + 1]):
        since, plain = len(plain), plain + folded(letter)
        steps |= {(since, len(plain), each) for each in (letter, letter.lower(), letter.upper()) if len(plain) > since}
    for since in range(len(plain)):
        for until in range(since + 1, min(since + 2, len(plain)) + 1):
            steps |= {(since, until, letter) for letter in _letters().get(plain[since:until], ())}
    if not steps:
        return []
    sql = _WALK.format(table=model._meta.db_table, column=column)
    return sorted(fetch_set(sql, *map(list, zip(*steps, strict=True)), len(plain)))


@cache
def _letters() -> dict[str, list[str]]:
    """Those of the Latin, Greek and Cyrillic scripts, by what they fold to."""
    found = defaultdict(list)
    for letter in map(chr, chain(range(0x20, 0x530), range(0x1E00, 0x2020))):
        found[folded(letter)].append(letter)
    return found
