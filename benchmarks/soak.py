"""Bills month after month while workers, messages and the database are destroyed, then audits the books.

python -m benchmarks.soak [--contracts N] [--rounds N] [--seed N]
"""

import argparse
import os
import random
import signal
import subprocess
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from decimal import Decimal

from benchmarks.scratch import Failure, Scratch, cluster_pids, process_table, wait_until

RESUME_SECONDS = 15
CHUNKS_A_RUN = 60
RIVALS = ("billing", "billing", "complete_billing_document", "discard_billing_document", "apply_change_requests")


class Soak:
    """Each round bills two months. Five runs then fight over the same contracts, on two clusters, under fire."""

    def __init__(self, scratch: Scratch, *, contracts: int, seed: int, volleys: int = 100) -> None:
        self.scratch = scratch
        self.volleys = volleys
        self.random = random.Random(seed)
        self.prices = {f"C{n}": Decimal(self.random.randrange(100, 99_999)) / 100 for n in range(contracts)}
        self.quantities = dict.fromkeys(self.prices, 1)
        self.owed: dict[str, Decimal] = defaultdict(Decimal)
        self.pids_seen: set[int] = set()
        self.blows: Counter[str] = Counter()
        self.slowest_recovery = 0.0

    def run(self, rounds: int) -> None:
        self._open_books()
        for number in range(rounds):
            self._round(_month(2 * number), _month(2 * number + 1))
        self._stop_workers()
        self._audit()

    def _open_books(self) -> None:
        self.scratch.load("companies", ["company,name", "MAIN,Main Ltd"])
        rows = (f"{name},A{name},EUR,{_month(0)},Plan,{price},20" for name, price in self.prices.items())
        self.scratch.load("contracts", ["contract,account,currency,start_date,product,unit_price,tax_rate", *rows])
        self.scratch.run("run_process", "activate_contracts", "--date", _month(0))

    def _round(self, first: date, second: date) -> None:
        self.scratch.run("run_process", "billing", "--date", first)
        changed = self.random.sample(sorted(self.prices), len(self.prices) // 3)
        for name in changed:
            self.quantities[name] += 1
        rows = (f"{name},1,{first},{self.quantities[name]}" for name in changed)
        self.scratch.load("changes", ["contract,line,effective_date,quantity", *rows])
        for name, price in self.prices.items():
            self.owed[name] += 2 * price * self.quantities[name]

        for command in [self._submit(process, second) for process in RIVALS]:
            self.scratch.result(command)
        self._start_workers()
        self._rain_blows()
        for process in ("billing", "complete_billing_document"):
            self.scratch.run("run_process", process, "--date", second)
        self._stop_workers()

    def _submit(self, process: str, day: date) -> subprocess.Popen[str]:
        scope = min(2000, max(1, round(len(self.prices) / CHUNKS_A_RUN * self.random.uniform(0.5, 1.5))))
        mode = "queueable" if process == "apply_change_requests" else self.random.choice(["batch", "queueable"])
        sizes = (f"--mode={mode}", f"--scope-size={scope}", f"--queue-size={scope * self.random.randint(1, 8)}")
        return self.scratch.launch("run_process", process, "--all", "--no-wait", "--date", day, *sizes)

    def _rain_blows(self) -> None:
        """Volleys of every kind of blow, in random order, until the work is done. Work must resume after each."""
        blows: list[Callable[[], None]] = [
            self.scratch.crash_database,
            self.kill_both_clusters,
            self.delete_messages,
            self.double_messages,
            *[self.kill_a_process] * 4,
        ]
        for _ in range(self.volleys):
            for blow in self.random.sample(blows, len(blows)):
                if self._progress() is None:
                    return
                self.pids_seen.update(self._pids())
                blow()
                self.blows[blow.__name__] += 1
                self._await_progress(blow.__name__)
                time.sleep(self.random.uniform(0, 0.1) * self.blows.total() ** 0.5)
        while self._progress() is not None:
            self._await_progress("the last blow")

    def _await_progress(self, blow: str) -> None:
        before = self._progress()
        took = wait_until(
            lambda: before is None or self._progress() != before, f"work to resume after {blow}", seconds=RESUME_SECONDS
        )
        self.slowest_recovery = max(self.slowest_recovery, took)

    def kill_a_process(self) -> None:
        if pids := self._pids():
            _kill(self.random.choice(pids))

    def kill_both_clusters(self) -> None:
        spared = self.random.random() < 0.5  # If so, the children have to notice by themselves.
        for pid in [command.pid for command in self.scratch.workers] + ([] if spared else self._pids()):
            _kill(pid)
        self._stop_workers()
        self._start_workers()

    def delete_messages(self) -> None:
        self.scratch.sql("DELETE FROM django_q_ormq")

    def double_messages(self) -> None:
        self.scratch.sql("INSERT INTO django_q_ormq (key, payload, lock) SELECT key, payload, lock FROM django_q_ormq")

    def _progress(self) -> int | None:
        """A number that grows with each chunk and each finished run. None once all runs have finished."""
        sql = "SELECT sum(chunks_done) + count(finished_at), count(*) = count(finished_at) FROM background_run"
        [(progress, finished)] = self.scratch.sql(sql)
        return None if finished else progress

    def _pids(self) -> list[int]:
        return cluster_pids(*(command.pid for command in self.scratch.workers))

    def _start_workers(self) -> None:
        self.scratch.start_workers(2, clusters=2)

    def _stop_workers(self) -> None:
        self.pids_seen.update(self._pids())
        self.scratch.stop_workers()
        wait_until(lambda: self.pids_seen.isdisjoint(process_table()), "orphans to go", seconds=5)
        self.pids_seen.clear()

    def _audit(self) -> None:
        if errors := self.scratch.sql("SELECT record, message FROM background_logentry WHERE level = 'error'"):
            raise Failure(f"{len(errors)} errors reached a user, such as {errors[:3]}")
        unsound = "SELECT id FROM background_run WHERE status <> 'completed' OR selected <> succeeded + skipped"
        if runs := self.scratch.sql(unsound):
            raise Failure(f"These runs did not account for every record: {runs}")
        documents = [row for row in self.scratch.export("documents") if row["status"] == "complete"]
        billed: dict[str, Decimal] = defaultdict(Decimal)
        numbers = defaultdict(list)
        for document in documents:
            billed[document["contract"]] += Decimal(document["net"])
            series, _, number = document["number"].rpartition("-")
            numbers[series].append(int(number))
        if wrong := {name: (billed[name], owed) for name, owed in self.owed.items() if billed[name] != owed}:
            raise Failure(f"{len(wrong)} contracts were billed wrongly (billed, owed): {list(wrong.items())[:3]}")
        for series, used in numbers.items():
            if sorted(used) != list(range(1, len(used) + 1)):
                raise Failure(f"The numbers of series {series} have a gap or a double.")
        self.scratch.run("verify")


def _month(index: int) -> date:
    return date(2020 + index // 12, index % 12 + 1, 1)


def _kill(pid: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--contracts", type=int, default=5000)
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options = parser.parse_args()
    print(f"Seed {options.seed}", flush=True)
    with Scratch.install() as scratch:
        soak = Soak(scratch, contracts=options.contracts, seed=options.seed)
        soak.run(options.rounds)
    print(f"Survived {dict(soak.blows)}. Work always resumed within {soak.slowest_recovery:.1f} s.")


if __name__ == "__main__":
    main()
