"""Bills month after month while runs are aborted, workers stopped and killed and backups restored, then audits.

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
from datetime import date, timedelta
from decimal import Decimal

import psycopg

from benchmarks.scratch import Failure, Scratch, cluster_pids, process_table, wait_until

RESUME_SECONDS = 15
CHUNKS_A_RUN = 60
RIVALS = ("billing", "billing", "complete_billing_document", "discard_billing_document", "apply_change_requests")
RIVALS += ("match_payments", "match_payments", "use_credit")
PRICES_ROUTINE = """
    WITH routine AS (
        INSERT INTO background_routine (name, label, enabled, cron, closes_date, as_shipped)
        VALUES ('prices', 'Prices', false, '', false, false) RETURNING id
    ) INSERT INTO background_routinestep (routine_id, position, process, params, select_all)
    SELECT id, position, process, '{}', true
    FROM routine, (VALUES (1, 'amend_prices'), (2, 'apply_change_requests')) AS step (position, process)
"""
PRICES_STEP = """
    UPDATE background_routinestep SET params = jsonb_build_object('percent', {percent}) WHERE process = 'amend_prices'
"""
LEFT_ABORTED = """
    SELECT id, process, prepared_at IS NOT NULL FROM background_run run
    WHERE status = 'aborted' AND NOT settled AND NOT EXISTS (SELECT FROM background_run WHERE retry_of_id = run.id)
"""


class Soak:
    """Each round moves all prices in a routine that is cut short and resumed, and bills two months.

    Eight runs then fight over the same contracts, payments, returns and credits, on two clusters, under fire.
    """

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
        self.aborting: list[subprocess.Popen[str]] = []

    def run(self, rounds: int) -> None:
        self._open_books()
        for number in range(rounds):
            self._move_prices(_month(2 * number), up=number % 2 == 0, restore=number % 3 == 0)
            self._round(_month(2 * number), _month(2 * number + 1))
        self._stop_workers()
        self._audit()

    def _open_books(self) -> None:
        self.scratch.load("companies", ["company,name", "MAIN,Main Ltd"])
        rows = (f"{name},A{name},EUR,{_month(0)},Plan,{price},20" for name, price in self.prices.items())
        self.scratch.load("contracts", ["contract,account,currency,start_date,product,unit_price,tax_rate", *rows])
        self.scratch.run("run_process", "activate_contracts", "--date", _month(0))
        self.scratch.sql(PRICES_ROUTINE)
        scope = min(2000, max(1, len(self.prices) // 4))
        self.scratch.sql(f"UPDATE background_processsettings SET scope_size = {scope} WHERE process = 'amend_prices'")

    def _move_prices(self, day: date, *, up: bool, restore: bool) -> None:
        """Amend Prices does harm if it takes a contract twice, so it shows whether a resumed step repeats any."""
        self.prices = {name: price * 2 if up else price / 2 for name, price in self.prices.items()}
        self.scratch.sql(PRICES_STEP.format(percent=100 if up else -50))
        backup = self.scratch.home / f"{day}.dump"
        with psycopg.connect(self.scratch.server.url) as obstacle:
            obstacle.execute("SELECT FROM billing_contract ORDER BY id DESC LIMIT 1 FOR UPDATE")
            self.scratch.run("run_routine", "prices", "--date", day, "--no-wait")
            self._start_workers()
            halfway = "SELECT id FROM background_run WHERE finished_at IS NULL AND succeeded > 0"
            wait_until(lambda: self.scratch.sql(halfway), "Amend Prices to get going", seconds=60)
            if restore:
                self.scratch.run("database", "backup", backup)
            else:
                self.scratch.run("runs", "abort", self.scratch.sql(halfway)[0][0])
        self._await_the_end()
        if restore:
            self._stop_workers()
            self.scratch.run("database", "restore", backup, "--replace", "--no-backup")
        self.blows["restore" if restore else "abort_a_routine"] += 1
        self.scratch.run("run_process", "apply_change_requests", "--date", day)
        self.scratch.run("run_routine", "prices", "--date", day)
        self._stop_workers()

    def _round(self, first: date, second: date) -> None:
        self.scratch.run("run_process", "billing", "--date", first)
        changed = self.random.sample(sorted(self.prices), len(self.prices) // 3)
        for name in changed:
            self.quantities[name] += 1
        rows = (f"{name},1,{first},{self.quantities[name]}" for name in changed)
        self.scratch.load("changes", ["contract,line,effective_date,quantity", *rows])
        for name, price in self.prices.items():
            self.owed[name] += 2 * price * self.quantities[name]

        self._pay(first, second)
        for command in [self._submit(process, second) for process in RIVALS]:
            self.scratch.result(command)
        self._start_workers()
        self._rain_blows()
        self._take_up_aborted_runs(second)
        for process in ("billing", "complete_billing_document", "match_payments"):
            self.scratch.run("run_process", process, "--date", second)
        self._stop_workers()

    def _pay(self, first: date, second: date) -> None:
        """Pays on account, and for the last round's invoices, of which some come back and some are credited."""
        rows = [(first, round(price * Decimal("0.7"), 2), f"A{name}", "") for name, price in self.prices.items()]
        unpaid = [row for row in self.scratch.export("open_items") if row["number"].startswith("INV-")]
        for row in self.random.sample(unpaid, len(unpaid) // 2):
            amount = Decimal(row["open"]) + self.random.choice([0, 0, 5])
            # Before the payments on account, which would otherwise leave nothing of it.
            rows.append((first - timedelta(1), amount, row["account"], row["number"]))
            if self.random.random() < 0.3:
                rows.append((second, -amount, row["account"], row["number"]))
        lines = (f"{first}/{n},EUR,{','.join(map(str, row))}" for n, row in enumerate(rows))
        self.scratch.load("payments", ["payment_id,currency,date,amount,account,invoice", *lines])
        if credited := [
            f"--document={row['number']}" for row in self.random.sample(unpaid, min(len(unpaid) // 4, 500))
        ]:
            self.scratch.run("run_process", "convert_invoice", "--date", first, "--param=rebill=true", *credited)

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
            self.stop_a_process,
            *[self.kill_a_process] * 4,
        ]
        for _ in range(self.volleys):
            for blow in [*self.random.sample(blows, len(blows)), self.abort_a_run]:
                if self._progress() is None:
                    return
                self.pids_seen.update(self._pids())
                blow()
                self.blows[blow.__name__] += 1
                self._await_progress(blow.__name__)
                time.sleep(self.random.uniform(0, 0.1) * self.blows.total() ** 0.5)
        self._await_the_end()

    def _await_the_end(self) -> None:
        while self._progress() is not None:
            self._await_progress("the last blow")

    def _take_up_aborted_runs(self, day: date) -> None:
        while self.aborting:
            self.aborting.pop().communicate()  # It is refused if its run has ended, or the database is down.
        self._await_the_end()
        for run, process, has_selected in self.scratch.sql(LEFT_ABORTED):
            if has_selected:
                self.scratch.run("runs", "retry", run)
            else:
                self.scratch.run("runs", "dismiss", run)
                self.scratch.run("run_process", process, "--all", "--date", day)

    def _await_progress(self, blow: str) -> None:
        before = self._progress()
        took = wait_until(
            lambda: before is None or self._progress() != before, f"work to resume after {blow}", seconds=RESUME_SECONDS
        )
        self.slowest_recovery = max(self.slowest_recovery, took)

    def kill_a_process(self) -> None:
        if pids := self._pids():
            _kill(self.random.choice(pids))

    def stop_a_process(self) -> None:
        """Nobody here continues it."""
        if pids := self._pids():
            _kill(self.random.choice(pids), signal.SIGSTOP)

    def abort_a_run(self) -> None:
        if unfinished := self.scratch.sql(
            "SELECT id FROM background_run WHERE finished_at IS NULL ORDER BY created_at"
        ):
            self.aborting.append(self.scratch.launch("runs", "abort", self.random.choice(unfinished)[0]))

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
        unsound = """SELECT id FROM background_run
            WHERE status <> 'aborted' AND (status <> 'completed' OR selected <> succeeded + skipped)"""
        if runs := self.scratch.sql(unsound) or self.scratch.sql(LEFT_ABORTED):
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
        totals = {row["contract"]: Decimal(row["total_billed"]) for row in self.scratch.export("contracts")}
        if totals != billed:
            raise Failure("Some completed documents never got their follow-on run: total_billed is behind.")
        for series, used in numbers.items():
            if sorted(used) != list(range(1, len(used) + 1)):
                raise Failure(f"The numbers of series {series} have a gap or a double.")
        self._audit_receivables(documents)
        self.scratch.run("verify")

    def _audit_receivables(self, documents: list[dict[str, str]]) -> None:
        """Which invoice a racing payment reached may vary. What each account owes may not."""
        payments = self.scratch.export("payments")
        if lost := [row for row in payments if row["status"] != "matched" and not row["invoice"]]:
            raise Failure(f"{len(lost)} payments on account were never matched, such as {lost[0]}")
        owed: dict[str, Decimal] = defaultdict(Decimal)
        matched = [row for row in payments if row["status"] == "matched"]
        items = self.scratch.export("open_items")
        for rows, column, sign in ((documents, "total", 1), (matched, "amount", -1), (items, "open", -1)):
            for row in rows:
                owed[row["account"]] += sign * Decimal(row[column])
        if wrong := {account: rest for account, rest in owed.items() if rest}:
            raise Failure(f"The open items of {len(wrong)} accounts are off: {list(wrong.items())[:3]}")
        in_credit, in_debt = ({row["account"] for row in items if Decimal(row["open"]) * sign > 0} for sign in (-1, 1))
        if unused := in_credit & in_debt:
            raise Failure(f"{len(unused)} accounts have both credit and open invoices, such as {min(unused)}")
        print(f"Payments: {dict(Counter(row['reason'] for row in payments))}")


def _month(index: int) -> date:
    return date(2020 + index // 12, index % 12 + 1, 1)


def _kill(pid: int, how: int = signal.SIGKILL) -> None:
    with suppress(ProcessLookupError):
        os.kill(pid, how)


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
