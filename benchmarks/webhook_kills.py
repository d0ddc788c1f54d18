"""Counts the events that reach a receiver on loopback while the workers and their courier are being killed."""

import json
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from standardwebhooks import Webhook as Verifier

from benchmarks.bench import WORKERS, Bench
from benchmarks.books import FIRST_MONTH
from benchmarks.scratch import Failure, Scratch, cluster_pids, process_table, wait_until

KILLS = 10
PATIENCE_SECONDS = 900


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: "Receiver"

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self) -> None:
        length = int(self.headers["Content-Length"])
        if len(body := self.rfile.read(length)) == length:  # Otherwise its sender was killed.
            self.server.verifier.verify(body, dict(self.headers))
            self.server.heard.append((self.headers["webhook-id"], json.loads(body)["data"]["number"]))
            self.send_response(204)
            self.end_headers()

    def log_message(self, *arguments: Any) -> None:
        pass


class Receiver(ThreadingHTTPServer):
    request_queue_size = 100
    verifier: Verifier
    heard: list[tuple[str, str]]  # each event's id, and its document's number


@contextmanager
def _receiving(scratch: Scratch) -> Iterator[Receiver]:
    with Receiver(("127.0.0.1", 0), _Handler) as receiver:
        url = f"http://127.0.0.1:{receiver.server_port}/"
        receiver.verifier = Verifier(scratch.run("webhooks", "add", url, "--event=document.completed").strip())
        receiver.heard = []
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        try:
            yield receiver
        finally:
            receiver.shutdown()


def _kill(scratch: Scratch, *, supervisor_too: bool) -> None:
    (supervisor,) = scratch.workers
    children = [pid for pid, process in process_table().items() if process.parent == supervisor.pid]
    for pid in [*[supervisor.pid] * supervisor_too, *cluster_pids(supervisor.pid), *children]:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    if supervisor_too:
        scratch.workers.pop().wait()
        scratch.start_workers(WORKERS)


def measure(bench: Bench) -> None:
    scratch, events = bench.scratch, bench.contracts
    scratch.variables["WEBHOOKS_TO_PRIVATE_ADDRESSES"] = "true"
    scratch.stop_workers()
    scratch.start_workers(WORKERS)
    bench.process("billing", FIRST_MONTH)
    with _receiving(scratch) as receiver:
        began = time.perf_counter()
        scratch.run("run_process", "complete_billing_document", "--date", FIRST_MONTH, "--no-wait")
        for kill in range(KILLS):
            share = events * kill // KILLS
            wait_until(lambda: len(receiver.heard) > share, "events", seconds=PATIENCE_SECONDS)  # noqa: B023
            _kill(scratch, supervisor_too=kill % 2 == 1)
        wait_until(lambda: len(receiver.heard) >= events, "events", seconds=PATIENCE_SECONDS)
        wait_until(lambda: len(set(receiver.heard)) >= events, "the last events", seconds=PATIENCE_SECONDS)
        seconds, heard = time.perf_counter() - began, list(receiver.heard)
    numbers = {number for (number,) in scratch.sql("SELECT number FROM billing_document WHERE status = 'complete'")}
    if set(dict(heard).values()) != numbers or not len(set(heard)) == len(numbers) == events:
        raise Failure("Not every invoice was told of under one id.")
    print(
        f"All {events:,} events arrived through {KILLS} kills in {seconds:.0f} s, {len(heard) - events:,} of them again"
    )
