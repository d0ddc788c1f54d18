"""Which of a process's records a run is for."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from django.core.exceptions import EmptyResultSet
from django.db import connection, models


class SelectionKind(models.TextChoices):
    NAMED = "named"
    MATCHING = "matching"
    EVERYTHING = "everything"


@dataclass(frozen=True)
class Selection:
    kind: SelectionKind
    label: str = ""
    keys: list[Any] = field(default_factory=list)
    sql: str = ""

    @classmethod
    def named(cls, keys: Iterable[Any], label: str = "") -> Selection:
        """These very keys, eligible or not: one that the process cannot take is a logged error."""
        return cls(SelectionKind.NAMED, label, keys=list(keys))

    @classmethod
    def matching(cls, queryset: models.QuerySet[Any, Any], label: str = "") -> Selection:
        """The eligible records that this filter matches when the run starts. The filter is kept, not its rows."""
        keys = queryset.values("pk") if queryset.query.is_sliced else queryset.order_by().values("pk")
        try:
            sql, params = keys.query.sql_with_params()
        except EmptyResultSet:
            return cls(SelectionKind.NAMED, label)
        return cls(SelectionKind.MATCHING, label, sql=connection.ops.compose_sql(sql, params))  # type: ignore[attr-defined]

    @classmethod
    def everything(cls) -> Selection:
        """Every eligible record, said on purpose."""
        return cls(SelectionKind.EVERYTHING, "all")
