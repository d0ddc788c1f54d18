"""Text as a search compares it: in small letters and without accents, so that “muller” meets Müller.

The SQL needs no extension. `folded` and `Folded` say the same. Indexes rest on the latter, so a change to it needs a
migration that rebuilds them.
"""

import re
import unicodedata
from typing import Any

from django.db import models

# Letters that Unicode does not take apart into a plain one and an accent.
_LETTERS, _PLAIN = "øØłŁđĐðÐħĦıς’", "oollddddhhiσ'"
_PAIRS = {"ß": "ss", "æ": "ae", "Æ": "ae", "œ": "oe", "Œ": "oe", "þ": "th", "Þ": "th"}
_ACCENTS = r"[\u0300-\u036f]"
_TABLE = str.maketrans(dict(zip(_LETTERS, _PLAIN, strict=True)) | _PAIRS)


def folded(text: str) -> str:
    return re.sub(_ACCENTS, "", unicodedata.normalize("NFKD", text)).lower().translate(_TABLE)


def _as_sql(text: str) -> str:
    plain = _PLAIN.replace("'", "''")
    sql = f"translate(lower(regexp_replace(normalize({text}, NFKD), '{_ACCENTS}', '', 'g')), '{_LETTERS}', '{plain}')"
    for letter, pair in _PAIRS.items():
        sql = f"replace({sql}, '{letter}', '{pair}')"
    return f"CASE WHEN octet_length({text}) = length({text}) THEN lower({text}) ELSE {sql} END"


class Folded(models.Func):
    arity = 1
    output_field = models.TextField()

    def as_sql(self, compiler: Any, connection: Any, *_: Any, **__: Any) -> Any:
        text, params = compiler.compile(self.source_expressions[0])
        # References are stored in the collation C, whose lower() knows only ASCII.
        sql = _as_sql("{0}")
        return sql.format(f'({text})::text COLLATE "default"'), [*params] * sql.count("{0}")


@models.CharField.register_lookup
@models.TextField.register_lookup
class Mentions(models.Lookup):
    """`name__mentions="muller"` is `icontains` that overlooks accents too. No index serves it."""

    lookup_name = "mentions"

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        text, text_params = compiler.compile(Folded(self.lhs))
        part, part_params = compiler.compile(Folded(models.Value(self.rhs)))
        return f"strpos({text}, {part}) > 0", [*text_params, *part_params]
