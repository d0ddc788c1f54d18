"""Exports as CSV text, a batch of rows at a time."""

import csv
import io
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from datetime import date
from typing import Any

from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header

from billing.db.sql import execute, snapshot
from billing.exports import EXPORTS
from billing.exports.base import Export, Rows, money
from billing.models import Company

# Without it, Excel takes a CSV file for Windows-1252.
BYTE_ORDER_MARK = "\ufeff"


def export_csv(
    kind: str,
    *,
    within: QuerySet[Any] | None = None,
    since: date | None = None,
    through: date | None = None,
    status: str = "",
    company: Company | None = None,
) -> Generator[str]:
    """All from one snapshot of the database, which is held until the generator ends or is closed."""
    export = EXPORTS[kind]
    with snapshot():
        execute("SET LOCAL cursor_tuple_fraction = 1")  # plan for all rows, not for the first few
        yield csv_text([[column.name for column in export.columns]])
        for rows in export.batches(within=within, since=since, through=through, status=status, company=company):
            if rows:
                yield csv_text(_written(export, rows))


def export_response(
    kind: str,
    within: QuerySet[Any] | None = None,
    *,
    since: date | None = None,
    through: date | None = None,
    status: str = "",
    company: Company | None = None,
) -> StreamingHttpResponse:
    """A download. The caller checks the user's permission."""

    def content() -> Generator[str]:
        yield BYTE_ORDER_MARK
        pieces = export_csv(kind, within=within, since=since, through=through, status=status, company=company)
        with closing(pieces):
            yield from pieces

    whose = f"-{company.reference}" if company else ""
    name = "".join([kind, whose, f"-from-{since}" if since else "", f"-to-{through}" if through else "", ".csv"])
    return StreamingHttpResponse(content(), headers=download_headers(name))


def download_headers(file_name: str) -> dict[str, str]:
    disposition = content_disposition_header(as_attachment=True, filename=file_name)
    return {"Content-Type": "text/csv; charset=utf-8", "Content-Disposition": str(disposition)}


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(rows)
    return buffer.getvalue()


def _written(export: Export, rows: Rows) -> Iterable[Sequence[str]]:
    """Column by column, so that a value that repeats is formatted once."""
    values = dict(zip((column.name for column in export.columns), zip(*rows, strict=True), strict=True))
    texts = []
    for name, _, written in export.columns:
        if written is money:
            keys: Sequence[Any] = list(zip(values[name], values["currency"], strict=True))
            spelled = {key: money(*key) for key in set(keys)}
        else:
            keys = values[name]
            spelled = {key: written(key) for key in set(keys)}
        texts.append(map(spelled.__getitem__, keys))
    return zip(*texts, strict=True)
