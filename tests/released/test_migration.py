"""Books that a release stored open whole. Each format's folder holds a backup, and what that release exported of it."""

import csv
import io
from pathlib import Path

import pytest

from tests.config.installation import Installation

FORMAT_1 = Path(__file__).parent / "format-1"


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def exported(books, kind):
    return rows_of(books.run("export_data", kind).stdout)


@pytest.fixture
def books(tmp_path):
    installation = Installation(tmp_path)
    try:
        installation.run("database", "restore", FORMAT_1 / "books.dump", "--replace")
        yield installation
    finally:
        installation.server.stop()


def test_format_1_opens_unchanged_and_goes_on(books):
    for file in FORMAT_1.glob("*.csv"):
        stored = rows_of(file.read_text())
        assert [{name: row[name] for name in stored[0]} for row in exported(books, file.stem)] == stored, file.stem
    books.run("verify")

    history = {(row["who"], row["event"], row["record"], row["text"]) for row in exported(books, "history")}
    assert history >= {
        ("a command or routine", "contract.noted", "C3", "Renewed as C3-R1"),
        ("a command or routine", "document.completed", "INV-000001", "Completed"),
        ("writer", "account.edited", "Alder Print Ltd", "Edited: name from “Alder Print” to “Alder Print Ltd”"),
        ("finisher", "change_request.noted", "Change request 3", "Change request 3 made ready"),
    }
    [(editors,)] = books.sql("SELECT editors FROM billing_changerequest WHERE status = 'ready'")
    assert sorted(editors) == ["finisher", "writer"]
    waiting = {(row["kind"], row["record"]) for row in exported(books, "attention")}
    assert ("renewal_waiting", "C3-R1") in waiting
    assert "not_sent" not in dict(waiting)
    assert exported(books, "open_items") == []
    books.run("run_process", "reopen_documents", "--document", "INV-000001")
    # 637.13, less its credit notes of 178.50 and 11.90.
    assert [(row["number"], row["open"]) for row in exported(books, "open_items")] == [("INV-000001", "446.73")]

    for process in ("apply_change_requests", "billing", "complete_billing_document"):
        books.run("run_process", process, "--date", "2026-07-01")
    books.run("verify")
    # C1: 3 × 100 from 10 January, 5 from 15 February and 9 from May, with 47.50 of usage and fees, less a credit of 10.
    totals = {row["contract"]: row["total_billed"] for row in exported(books, "contracts")}
    assert totals == {"C1": "3450.40", "C2": "1804.93", "C3": "180.00", "C3-R1": "0.00"}
