from collections.abc import Iterable, Sequence
from datetime import datetime

from django.utils import timezone


def moment(value: datetime | None) -> str:
    return f"{timezone.localtime(value):%Y-%m-%d %H:%M}" if value else "never"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Plain aligned columns that are never wrapped or cut, so that an id survives a pipe."""
    lines = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
