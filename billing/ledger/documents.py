"""Reading and locking saved documents."""

import datetime
from collections.abc import Collection, Iterable
from decimal import Decimal
from typing import NamedTuple

from billing.ledger.books import Book, load_books
from billing.ledger.sql import fetch, fetch_set, id_array


class Header(NamedTuple):
    id: int
    type: str
    status: str
    origin: str
    company_id: int
    account_id: int
    contract_id: int | None
    currency: str
    date: datetime.date
    due_date: datetime.date
    net: Decimal
    tax: Decimal


def lock_documents(document_ids: Iterable[int]) -> dict[int, Header]:
    sql = f"SELECT {', '.join(Header._fields)} FROM billing_document WHERE id = ANY (%s::bigint[]) ORDER BY id"
    return {row[0]: Header._make(row) for row in fetch(f"{sql} FOR NO KEY UPDATE", id_array(document_ids))}


def contracts_of(document_ids: Iterable[int]) -> set[int]:
    sql = """
        SELECT DISTINCT contract_id FROM billing_documentline e JOIN billing_contractline l ON l.id = line_id
        WHERE document_id = ANY (%s::bigint[])
    """
    return fetch_set(sql, id_array(document_ids))


def lock_with_contracts(document_ids: Collection[int]) -> tuple[dict[int, Header], dict[int, Book]]:
    books = load_books(contracts_of(document_ids), lock=True)
    return lock_documents(document_ids), books


def lock_with_drafts(contract_ids: Collection[int]) -> dict[int, Book]:
    """Lock these contracts, and those that share a consolidated draft with them, which may have to be discarded."""
    sql = """
        SELECT DISTINCT d.id FROM billing_contract c
        JOIN billing_document d ON d.account_id = c.account_id AND d.status = 'draft' AND d.contract_id IS NULL
        WHERE c.id = ANY (%s::bigint[])
    """
    shared = fetch_set(sql, id_array(contract_ids))
    return load_books(contracts_of(shared).union(contract_ids), lock=True)
