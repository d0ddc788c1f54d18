"""An installation with a book loaded and two workers up, whose commands are timed from start to exit."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal

from benchmarks.books import FIRST_MONTH, TAX_CODES, MixedBook, PlainBook
from benchmarks.engine import peak_megabytes
from benchmarks.scratch import Failure, Scratch, cluster_pids

WORKERS = 2


class Bench:
    def __init__(self, scratch: Scratch, contracts: int) -> None:
        self.scratch, self.contracts = scratch, contracts

    @classmethod
    @contextmanager
    def of(cls, book: PlainBook | MixedBook, *activation: str) -> Iterator["Bench"]:
        with Scratch.install() as scratch:
            bench = cls(scratch, book.contracts)
            scratch.load("companies", ["company,name", "MAIN,Benchmark Ltd"])
            scratch.load("tax_codes", TAX_CODES)
            for kind, lines in book.files():
                with (scratch.home / "book.csv").open("w") as file:
                    file.writelines(f"{line}\n" for line in lines)
                bench.time(f"import {kind}", "import_data", kind, file.name)
            scratch.start_workers(WORKERS)
            bench.process("activate_contracts", FIRST_MONTH, *activation)
            yield bench

    def time(self, label: str, *arguments: str, exits: int = 0) -> float:
        """Prints the seconds, the rate, and the peak memory of the command and of any worker so far."""
        began = time.perf_counter()
        command = self.scratch.launch(*arguments, output=subprocess.DEVNULL)
        _, status, usage = os.wait4(command.pid, 0)
        seconds, command.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        if command.returncode != exits:
            raise Failure(f"`{' '.join(arguments)}` exited {command.returncode}.")
        workers = cluster_pids(*(worker.pid for worker in self.scratch.workers))
        if label:
            memory = (
                f"command {usage.ru_maxrss / 1024:4.0f} MB, workers {peak_megabytes(workers) if workers else 0:4.0f} MB"
            )
            print(f"  {label:52} {seconds:7.2f} s {self.contracts / seconds:9,.0f}/s   {memory}", flush=True)
        return seconds

    def process(self, name: str, day: str, *options: str, exits: int = 0, quietly: bool = False) -> float:
        label = "" if quietly else " ".join([name, *(option for option in options if "--mode" in option)])
        return self.time(label, "run_process", name, "--date", day, *options, exits=exits)

    def bill_run(self, day: str, *options: str, exits: int = 0, quietly: bool = False) -> float:
        """Draft, complete and total."""
        self.scratch.sql("CHECKPOINT")
        seconds = self.process("billing", day, *options, exits=exits, quietly=quietly)
        return seconds + self.process("complete_billing_document", day, *options, quietly=quietly)

    def expect(self, sql: str, wanted: int | Decimal) -> None:
        if (found := self.scratch.sql(f"SELECT {sql}")[0][0]) != wanted:
            raise Failure(f"{sql} is {found}, not {wanted}.")

    def expect_billed(self, book: PlainBook, *, months: int) -> None:
        self.expect("count(*) FROM billing_document WHERE status = 'complete'", months * book.billable)
        self.expect("sum(total_billed) FROM billing_contract", months * book.monthly_net)
