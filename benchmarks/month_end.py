"""What follows a bill run: mail goes out, a bank statement comes in and is matched, and the month is closed."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date

import psycopg
from aiosmtpd.controller import Controller
from aiosmtpd.handlers import Sink

from benchmarks.bench import WORKERS, Bench
from benchmarks.books import FIRST_MONTH, PlainBook
from benchmarks.matching import IBAN, statement
from benchmarks.payers import Transfer

PAID_ON, LAST_DAY = date(2023, 1, 20), "2023-01-31"
UNPAID_EVERY, UNCLEAR_EVERY = 10, 100
EXPORTS = ("payments", "open_items", "ageing", "revenue", "vat", "mrr")


def collect_and_close(bench: Bench, book: PlainBook) -> None:
    """Of the first month's invoices, one in ten stays unpaid. For one in a hundred, money comes that names nothing."""
    bench.scratch.load("companies", ["company,name,iban", f"MAIN,Benchmark Ltd,{IBAN}"])
    with (bench.scratch.home / "statement.xml").open("w") as file:
        file.writelines(statement(_transfers(bench)))
    bench.time("import statement", "import_data", "statements", file.name)
    bench.process("match_payments", str(PAID_ON))
    bench.expect("count(*) FROM billing_openitem WHERE open > 0", bench.contracts // UNPAID_EVERY)
    bench.process("close_month", LAST_DAY)
    bench.expect("sum(recognised) FROM billing_contractrevenue", book.monthly_net)
    for kind in EXPORTS:
        bench.time(f"export {kind}", "export_data", kind)
    bench.time("export attention", "export_data", "attention", f"--to={LAST_DAY}")
    bench.time("verify, with the month closed", "verify")


def _transfers(bench: Bench) -> Iterator[Transfer]:
    """Streamed, since a command's peak of memory counts that of the process that starts it."""
    with psycopg.connect(bench.scratch.server.url) as connection:
        for serial, number, total in connection.cursor().stream("SELECT serial, number, total FROM billing_document"):
            if serial % UNPAID_EVERY:
                yield Transfer("", PAID_ON, total, f"Invoice {number}", "", "")
            elif not serial % UNCLEAR_EVERY:
                yield Transfer("", PAID_ON, total, "Thank you", "", "")


def send(bench: Bench) -> None:
    with _mail_server() as url:
        bench.scratch.variables["EMAIL_URL"] = url
        bench.scratch.stop_workers()
        bench.scratch.start_workers(WORKERS)
        bench.process("send_documents", FIRST_MONTH)
    bench.expect("count(*) FROM billing_delivery WHERE status = 'sent'", bench.contracts)


@contextmanager
def _mail_server() -> Iterator[str]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        host, port = probe.getsockname()
    server = Controller(Sink(), hostname=host, port=port)
    server.start()
    try:
        yield f"smtp://{host}:{port}"
    finally:
        server.stop()
