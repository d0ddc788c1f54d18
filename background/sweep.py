"""Revives runs whose messages were lost or whose workers died."""

from background import broker, locks, runs
from background.engine.job import open_chains
from background.engine.task import Step, next_step
from background.models import Run, Status
from background.workers.heartbeat import worker_count


def sweep() -> None:
    unfinished = list(Run.objects.unfinished().light())
    if not unfinished:
        return
    if any(run.status == Status.HOLDING for run in unfinished):
        runs.admit()  # The limit may have been raised.
    held, called, workers = locks.held_keys(), broker.runs_with_a_message(), max(worker_count(), 1)
    for run in unfinished:
        step = next_step(run)
        if step is None or run.id in called or locks.run_key(run.id) in held:
            continue
        chains = open_chains(run)
        in_hand = sum(locks.chain_key(chain) in held for chain in chains)
        wanted = min(len(chains), workers) if step == Step.EXECUTE else 1
        if wanted > in_hand:
            broker.wake(run.id, workers=wanted - in_hand)
