"""Each scenario times something on a fresh installation, and checks that the result is right."""

import statistics
from pathlib import Path
from zipfile import ZipFile

from benchmarks import admin_pages, api_requests, chart, copying, growth, month_end, webhook_kills
from benchmarks.bench import Bench
from benchmarks.books import FIRST_MONTH, MixedBook, PlainBook
from benchmarks.matching import IBAN
from benchmarks.scratch import Failure

EXPORTS = ("contracts", "schedules", "documents", "lines", "taxes", "journal")
SCOPES, QUEUES = (50, 200, 500, 1000, 2000), (500, 2000, 10_000, 50_000)


def month(number: int) -> str:
    return f"{2023 + (number - 1) // 12}-{(number - 1) % 12 + 1:02}-01"


def report(what: str, count: int, seconds: float, unit: str = "invoices") -> None:
    print(f"{what}: {seconds:.2f} s, {count / seconds:,.0f} {unit}/s", flush=True)


def processes(contracts: int) -> None:
    """The processes of contracts and documents in each of their modes, then exports and verify."""
    for mode in ("--mode=queueable", "--mode=batch"):
        book = PlainBook(contracts, end="2023-12-15")
        with Bench.of(book, mode) as bench:
            bench.scratch.run("background_settings", "update_total_billed", mode)  # for the follow-on run
            report(f"Bill run, {mode}", contracts, bench.bill_run(FIRST_MONTH, mode))
            bench.expect_billed(book, months=1)
            bench.process("update_total_billed", FIRST_MONTH, mode)
            bench.process("tax_breakdown_creation", FIRST_MONTH)
            if "queueable" in mode:
                for kind in EXPORTS:
                    bench.time(f"export {kind}", "export_data", kind)
                bench.time("verify", "verify")
            _rest_of_the_year(bench, mode)
            bench.expect("sum(total_billed) FROM billing_contract", 0)
            bench.expect("count(*) FROM billing_contract WHERE status = 'expired'", contracts)
            bench.expect("count(renews_id) FROM billing_contract", contracts)
            bench.time("", "verify")


def _rest_of_the_year(bench: Bench, mode: str) -> None:
    bench.process("assign_proration", FIRST_MONTH, mode, "--all", "--param=policy=thirty_day_months")
    bench.process("amend_prices", "2023-01-17", "--all", "--param=percent=5")
    bench.process("apply_change_requests", "2023-01-17")
    bench.process("discard_billing_document", "2023-01-17", mode, "--all")
    bench.process("convert_invoice", "2023-01-17", mode, "--all")
    bench.process("complete_billing_document", "2023-01-17", quietly=True)
    bench.process("renew_contracts", "2023-12-01", mode)
    bench.process("expire_contract", "2024-01-01", mode)


def pages(contracts: int) -> None:
    """A month from bill run to close, then the admin's pages and the time for one contract."""
    book = PlainBook(contracts)
    with Bench.of(book) as bench:
        report("Bill run", contracts, bench.bill_run(FIRST_MONTH))
        bench.expect_billed(book, months=1)
        bench.time("export documents", "export_data", "documents")
        bench.time("verify", "verify")
        month_end.collect_and_close(bench, book)
        admin_pages.measure(bench.scratch, month(2))


def mixed(contracts: int) -> None:
    """Lines a second on the plain book, with 1% of it failing, and on the mixed book."""
    for name, book in (("Plain", PlainBook(contracts)), ("1% failing", PlainBook(contracts, failing_every=100))):
        with Bench.of(book) as bench:
            seconds = bench.bill_run(FIRST_MONTH, exits=3 if book.failing_every else 0)
            report(name, 3 * book.billable, seconds, "lines")
            bench.expect_billed(book, months=1)
    with Bench.of(MixedBook(contracts)) as bench:
        seconds = bench.bill_run(FIRST_MONTH)
        report("Mixed", bench.scratch.sql("SELECT count(*) FROM billing_documentline")[0][0], seconds, "lines")
        bench.expect("count(*) FROM billing_contract WHERE next_billing_date <= '2023-01-01'", 0)
        bench.time("verify", "verify")


def months(contracts: int) -> None:
    """25 bill runs in a row. Between them the database is vacuumed, as autovacuum would in a month."""
    book = PlainBook(contracts)
    with Bench.of(book, "--param=months=25") as bench:
        seconds = []
        for number in range(1, 26):
            bench.scratch.sql("VACUUM ANALYZE")
            seconds.append(bench.bill_run(month(number), quietly=number not in (1, 25)))
            report(f"Month {number}", contracts, seconds[-1])
        bench.expect_billed(book, months=25)
        print(
            f"The 25th against the first: {seconds[0] / seconds[-1]:.2f}; the median {statistics.median(seconds):.2f} s"
        )


def sizes(contracts: int) -> None:
    """The bill run's rate against scope and queue size. Draws docs/images/sizes.svg."""
    book = PlainBook(contracts)
    settings = [("batch", scope, scope) for scope in SCOPES]
    settings += [("queueable", scope, queue) for queue in QUEUES for scope in SCOPES if scope <= queue]
    rates: dict[str, dict[int, float]] = {}
    with Bench.of(book, f"--param=months={len(settings)}") as bench:
        for number, (mode, scope, queue) in enumerate(settings, 1):
            bench.scratch.sql("VACUUM ANALYZE")
            options = (f"--mode={mode}", f"--scope-size={scope}", f"--queue-size={queue}")
            seconds = bench.bill_run(month(number), *options, quietly=True)
            report(" ".join(options), contracts, seconds)
            series = "batch" if mode == "batch" else f"queue {queue:,}"
            rates.setdefault(series, {})[scope] = contracts / seconds
        bench.expect_billed(book, months=len(settings))
    (Path(__file__).parent.parent / "docs/images/sizes.svg").write_text(chart.lines(rates, SCOPES))


def documents(contracts: int) -> None:
    """PDFs and e-invoices of up to 3,000 invoices in one process, then sending them by mail."""
    with Bench.of(PlainBook(min(contracts, 3000))) as bench:
        address = "Werkstraße 1,04109,Leipzig,DE"
        columns = "name,email,address,postcode,city,country"
        seller = f"MAIN,Benchmark Ltd,billing@example.com,{address},DE123456788,{IBAN}"
        bench.scratch.load("companies", [f"company,{columns},tax_id,iban", seller])
        buyers = (f"A{n},Buyer {n},buyer{n}@example.com,{address}" for n in range(1, bench.contracts + 1))
        bench.scratch.load("accounts", [f"account,{columns}", *buyers])
        bench.bill_run(FIRST_MONTH, quietly=True)
        for form in ("pdf", "factur-x", "xml"):
            file = bench.scratch.home / f"{form}.zip"
            bench.time(form, "render_documents", "--all", f"--format={form}", f"--output={file}")
            with ZipFile(file) as archive:
                if len(archive.namelist()) != bench.contracts:
                    raise Failure(f"{len(archive.namelist())} files of {form}, not {bench.contracts}.")
        month_end.send(bench)


def api(contracts: int) -> None:
    """One record, and the first and last pages of lists, on a book that is copied from 1,000 billed contracts."""
    with Bench.of(PlainBook(1000)) as bench:
        bench.bill_run(FIRST_MONTH, quietly=True)
        bench.scratch.stop_workers()
        copying.multiply(bench.scratch, bench.contracts, max(contracts // bench.contracts, 1))
        api_requests.measure(bench.scratch)


def webhooks(contracts: int) -> None:
    """An event for each invoice of a bill run, while the workers and their courier are killed ten times."""
    with Bench.of(PlainBook(contracts), "--param=months=1") as bench:
        webhook_kills.measure(bench)


def lopsided(contracts: int) -> None:
    """Time and memory for one long invoice, one contract of many lines, and lines of many periods."""
    growth.measure(contracts)


_ALL = (processes, pages, mixed, months, sizes, documents, lopsided, api, webhooks)
SCENARIOS = {scenario.__name__: scenario for scenario in _ALL}
