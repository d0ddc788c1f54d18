"""Times the API over HTTP: single records, and the first and last pages of lists."""

import json
import statistics
import time
from collections.abc import Iterable
from http.client import HTTPConnection
from urllib.parse import urlsplit

from benchmarks.scratch import Failure, Scratch

RECORDS, REPEATS, PAGE = 200, 9, 100
# Each list, with the rows that it holds.
LISTS = {
    "accounts?": "billing_account",
    "contracts?": "billing_contract",
    "contracts?status=active": "billing_contract WHERE status = 'active'",
    "contracts?status=draft": "billing_contract WHERE status = 'draft'",
    "contracts?status=expired": "billing_contract WHERE status = 'expired'",
    "documents?": "billing_document",
    "documents?status=complete": "billing_document WHERE status = 'complete'",
    "documents?status=draft": "billing_document WHERE status = 'draft'",
    "documents?account=A7": "billing_document WHERE account_id = 7",
    "documents?contract=C7": "billing_document WHERE contract_id = 7",
    "documents?date=2022-08-01": "billing_document WHERE date = '2022-08-01'",
    "documents?from=2022-05-01&to=2022-07-31": "billing_document WHERE date BETWEEN '2022-05-01' AND '2022-07-31'",
    "documents?from=2022-12-01": "billing_document WHERE date >= '2022-12-01'",
    "open_items?": "billing_openitem WHERE open <> 0",
}


class Client:
    def __init__(self, address: str, token: str) -> None:
        self._connection = HTTPConnection(urlsplit(address).netloc)
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def milliseconds(self, path: str, body: object = None) -> float:
        method, content = ("GET", None) if body is None else ("PUT", json.dumps(body).encode())
        began = time.perf_counter()
        self._connection.request(method, f"/api/v1/{path}", content, self._headers)
        with self._connection.getresponse() as response:
            reply = response.read()
        if response.status >= 300:
            raise Failure(f"{method} {path}: {reply[:300]!r}")
        return (time.perf_counter() - began) * 1000


def _report(what: str, times: Iterable[float]) -> None:
    cuts = statistics.quantiles(times, n=20)
    print(f"  {what:44} median {cuts[9]:6.1f} ms, 95% within {cuts[18]:6.1f} ms", flush=True)


def _last_cursor(scratch: Scratch, rows: str) -> str:
    """As the API spells it, which spares reading every page before."""
    place = ["date - DATE '0001-01-01' + 1", "id"] if "WHERE date" in rows else ["id"]
    order = ", ".join(f"{each} DESC" for each in place)
    found = scratch.sql(f"SELECT {', '.join(place)} FROM {rows} ORDER BY {order} OFFSET {PAGE} LIMIT 1")
    return ".".join(map(str, found[0])) if found else ""


def measure(scratch: Scratch) -> None:
    token = scratch.run("api_token", "add", f"bench {time.time()}", "--role=clerk").strip()
    with scratch.serving() as address:
        sample = "SELECT {} FROM billing_{} ORDER BY hashint8(id) LIMIT {}"
        keys = {
            table: [key for (key,) in scratch.sql(sample.format(column, table, RECORDS))]
            for table, column in (("account", "reference"), ("contract", "reference"), ("document", "id"))
        }
        cursors = {path: _last_cursor(scratch, rows) for path, rows in LISTS.items()}
        client = Client(address, token)
        for table, some in keys.items():
            _report(f"GET {table}", (client.milliseconds(f"{table}s/{key}") for key in some))
        _report("PUT account", (client.milliseconds(f"accounts/{key}", {"city": "Leipzig"}) for key in keys["account"]))
        for path, cursor in cursors.items():
            pairs = [[client.milliseconds(f"{path}&cursor={after}") for after in ("", cursor)] for _ in range(REPEATS)]
            first, last = map(statistics.median, zip(*pairs, strict=True))
            print(f"  {path.rstrip('?'):44} first page {first:6.1f} ms, last page {last:6.1f} ms", flush=True)
