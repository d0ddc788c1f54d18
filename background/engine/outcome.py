"""Gives each record of a chunk its one outcome, in the transaction that did the work."""

from dataclasses import dataclass, field
from typing import Any

from background import run_log
from background.causes import Remark
from background.context import Report, Totals, Verdict
from background.engine import failures, skips, statements
from background.engine.job import Job
from background.keys import identity
from background.models import Chain, Chunk, Level, LogEntry, Run, Status

FAULTS_BEFORE_GIVING_UP = 50


@dataclass
class Outcome:
    skipped: int = 0
    deferred: list[Any] = field(default_factory=list)
    failed: list[Any] = field(default_factory=list)
    log: list[LogEntry] = field(default_factory=list)
    to_mend: list[LogEntry] = field(default_factory=list)
    """The errors but those that only say that the process does not apply."""
    totals: Totals = field(default_factory=dict)
    is_fault: bool = False

    @classmethod
    def of_report(cls, run: Run, chain: Chain, keys: list[Any], report: Report) -> "Outcome":
        outcome = cls(log=run_log.reported(run, report), totals=report.totals)
        by_identity = {identity(key): key for key in keys} if report.verdicts else {}
        skipped = []
        for judged, (verdict, reason) in report.verdicts.items():
            if judged not in by_identity:
                raise LookupError(f"execute reported on {judged!r}, which is not one of its keys")
            key = by_identity[judged]
            if verdict == Verdict.SKIPPED:
                skipped.append(Remark(key, "", reason or "There was nothing to do."))
            elif verdict == Verdict.REJECTED and not chain.second_pass:
                outcome.deferred.append(key)
            else:
                outcome.failed.append(key)
                outcome.log.append(run_log.entry(run, Level.ERROR, reason, key=key))
                if verdict == Verdict.REJECTED:
                    outcome.to_mend.append(outcome.log[-1])
        outcome.skipped = len(skipped)
        outcome.log += skips.entries(run, skipped)
        return outcome

    @classmethod
    def of_fault(cls, run: Run, keys: list[Any], message: str, error: BaseException | None = None) -> "Outcome":
        log = [run_log.entry(run, Level.ERROR, message, key=key, error=error) for key in keys]
        return cls(failed=keys, log=log, to_mend=log, is_fault=True)


def record(job: Job, chunk: Chunk, outcome: Outcome) -> None:
    job.session.require()
    run = job.run
    if outcome.log:
        run_log.write(run, job.process, outcome.log)
    deferred, failed = (_in_stored_form(chunk, keys) for keys in (outcome.deferred, outcome.failed))
    has_failures = statements.end_chunk(
        run, chunk, skipped=outcome.skipped, deferred=deferred, failed=failed, is_fault=outcome.is_fault
    )
    if not run.preview and not job.process.internal:
        if has_failures:
            failures.clear(run, chunk, but=[*deferred, *(entry.key for entry in outcome.to_mend)])
        if outcome.to_mend:
            failures.add(run, outcome.to_mend)
    if outcome.totals:
        run.add_totals(outcome.totals)
        statements.save_totals(run)
    if _nothing_works(run, chunk):
        job.fail("Every record that was tried hit a fault", outcome.log[0].message)


def _nothing_works(run: Run, chunk: Chunk) -> bool:
    all_faults = run.status == Status.PROCESSING and run.faults == run.chunks_done
    # One record that is too large says nothing of the process, even on a day when it is the only one.
    is_last = run.faults >= run.chunk_count and not chunk.out_of_memory
    return all_faults and (run.faults >= FAULTS_BEFORE_GIVING_UP or is_last)


def _in_stored_form(chunk: Chunk, keys: list[Any]) -> list[Any]:
    wanted = set(map(identity, keys))
    return [key for key in chunk.keys if identity(key) in wanted] if wanted else []
