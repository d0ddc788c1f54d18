"""Times the engine alone, on a process that does nothing: python -m benchmarks.engine [RECORDS]"""

import argparse
import json
import re
import statistics
import time
from datetime import datetime
from pathlib import Path
from typing import Any

from benchmarks.scratch import Failure, Scratch, cluster_pids

REPEATS = 9


def noop(scratch: Scratch, records: int, *options: str, reject_every: int = 0) -> dict[str, Any]:
    """The run as --json gives it, with the seconds that the whole command took and those from submission to end."""
    params = (f"--param=records={records}", f"--param=reject_every={reject_every}")
    began = time.perf_counter()
    output = scratch.run("run_process", "noop", "--json", *params, *options, exits=3 if reject_every else 0)
    command_seconds = time.perf_counter() - began
    run = json.loads(output)
    rejected = records // reject_every if reject_every else 0
    if (run["succeeded"], run["failed"]) != (records - rejected, rejected):
        raise Failure(f"Wrong counts: {run}")
    span = datetime.fromisoformat(run["finished_at"]) - datetime.fromisoformat(run["created_at"])
    return run | {"command": command_seconds, "span": span.total_seconds()}


def peak_megabytes(pids: list[int]) -> float:
    peaks = (re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text()) for pid in pids)
    return max(int(kilobytes) for (kilobytes,) in peaks) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", type=int, nargs="?", default=5_000_000)
    records = parser.parse_args().records
    with Scratch.install(EXTRA_APPS="benchmarks.noop") as scratch:
        scratch.sql(f"CREATE TABLE noop_row AS SELECT generate_series(1, {records}::bigint) AS id")
        scratch.sql("ALTER TABLE noop_row ADD PRIMARY KEY (id)")

        def one_record(workers: str) -> None:
            runs = [noop(scratch, 1) for _ in range(REPEATS)]
            span, command = (statistics.median(run[what] for run in runs) for what in ("span", "command"))
            print(f"One record, {workers}: {span:.3f} s from submission to end; the whole command {command:.2f} s")

        one_record("no worker alive")
        scratch.start_workers(2)
        supervisor = scratch.workers[0].pid
        one_record("workers alive")
        print("   records  mode       scope  rejected  seconds  µs a record  ms a chunk  peak MB")
        for count, mode, scope, reject_every in (
            (records // 50, "queueable", 200, 0),
            (records // 50, "queueable", 1000, 0),
            (records // 50, "queueable", 1000, 100),
            (records // 50, "batch", 1000, 0),
            (records, "queueable", 1000, 0),
            (records, "batch", 2000, 0),
        ):
            sizes = (f"--mode={mode}", f"--scope-size={scope}", f"--queue-size={scope * 5}")
            run = noop(scratch, count, *sizes, reject_every=reject_every)
            seconds, peak = run["span"], peak_megabytes([supervisor, *cluster_pids(supervisor)])
            print(
                f"{count:10,}  {mode:9}  {scope:5}  {run['failed']:8}  {seconds:7.2f}  {seconds / count * 1e6:11.1f}"
                f"  {seconds / run['chunks'] * 1e3:10.1f}  {peak:7.0f}"
            )


if __name__ == "__main__":
    main()
