"""Books that are large in one place: a long invoice, a contract of many lines, lines of many periods."""

from benchmarks.bench import Bench
from benchmarks.books import FIRST_MONTH
from benchmarks.scratch import Scratch

_COLUMNS = "contract,account,currency,start_date,end_date,product,unit_price,billing_type,billing_term"


def measure(contracts: int) -> None:
    for count in (contracts // 10, contracts):
        _one_long_invoice(count)
    _late_usage(lines=contracts // 2)
    for count in (60, 600):
        with Scratch.install() as scratch:
            rows = [f"C{n},A,EUR,{FIRST_MONTH},2032-12-31,Plan,1,recurring,+1d" for n in range(count)]
            _import(Bench(scratch, count), f"import of {count} daily contracts of ten years", rows)


def _import(bench: Bench, label: str, rows: list[str]) -> None:
    bench.scratch.load("companies", ["company,name", "MAIN,Benchmark Ltd"])
    bench.scratch.load("accounts", ["account,name,consolidate", "A,Buyer,yes"])
    file = bench.scratch.home / "book.csv"
    file.write_text("\n".join([_COLUMNS, *rows]))
    bench.time(label, "import_data", "contracts", str(file))


def _billed(scratch: Scratch, count: int, rows: list[str], day: str) -> Bench:
    bench = Bench(scratch, count)
    _import(bench, "", rows)
    scratch.start_workers(2)
    bench.process("activate_contracts", FIRST_MONTH, "--param=months=0", quietly=True)
    bench.bill_run(day, quietly=True)
    return bench


def _one_long_invoice(count: int) -> None:
    with Scratch.install() as scratch:
        rows = [f"C{n},A,EUR,{FIRST_MONTH},,Plan,10,recurring,MB" for n in range(count)]
        bench = _billed(scratch, count, rows, FIRST_MONTH)
        bench.expect("count(*) FROM billing_document", 1)
        file = scratch.home / "invoice.zip"
        bench.time(f"PDF of {count:,} lines", "render_documents", "--all", "--format=pdf", f"--output={file}")
        bench.process("amend_prices", "2023-01-17", "--all", "--param=percent=5", quietly=True)
        bench.process("apply_change_requests", "2023-01-17", quietly=True)
        bench.process("complete_billing_document", "2023-01-17", quietly=True)
        bench.expect("count(*) FROM billing_document WHERE status = 'complete'", count + 1)
        bench.time(f"verify after its {count:,} credits", "verify")


def _late_usage(*, lines: int) -> None:
    with Scratch.install() as scratch:
        rows = [f"C1,A,EUR,{FIRST_MONTH},,Plan,10,{'recurring' if n else 'usage'},MB" for n in range(lines)]
        bench = _billed(scratch, 1, rows, "2023-12-01")
        scratch.stop_workers()  # New ones start with no peak of memory.
        scratch.start_workers(2)
        scratch.load("usage", ["usage_id,contract,line,date,quantity", "late,C1,1,2023-01-05,7"])
        bench.time(f"a year-old usage record on {lines:,} lines", "run_process", "billing", "--date=2023-12-02")
        bench.expect("net FROM billing_document WHERE status = 'draft'", 70)
