"""Works through a chain, one chunk and one transaction at a time."""

import logging
from collections.abc import Callable
from contextlib import nullcontext
from math import ceil
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from background import run_log
from background.engine import statements
from background.engine.job import Contended, Job, fatal_history, is_suspect
from background.engine.outcome import Outcome, record
from background.keys import batched, flatten
from background.locks import SessionLost
from background.models import Chain, Chunk, Run, Status

# An exception costs one rollback, so halving is cheap. A death costs a restart and a hang the whole time limit.
PARTS_AFTER_EXCEPTION, PARTS_AFTER_DEATH = 2, 15


def work_on(job: Job, chain_id: int, *, should_yield: Callable[[], bool]) -> None:
    """The caller holds the chain's claim."""
    job.refresh()  # Under the claim: a finisher that found the chain free must see no chunk begin after that.
    chain = Chain.objects.get(pk=chain_id)
    chain.started_at = chain.started_at or timezone.now()
    while job.run.status == Status.PROCESSING and chain.position < chain.size:
        chunk = statements.begin_chunk(chain)
        with job.timed(chunk_id=chunk.pk):
            is_done = _settle(job, chunk)
        if is_done:
            chain.position += chunk.size
        else:
            job.refresh()
        if should_yield():
            return


def _settle(job: Job, chunk: Chunk) -> bool:
    """True if the chunk is now done, False if it has been split instead."""
    divisible = _is_divisible(chunk)
    if divisible and is_suspect(chunk):
        _split(job, chunk, parts=PARTS_AFTER_DEATH)
        return False
    if fault := fatal_history(chunk, time_limit=job.run.time_limit):
        outcome = Outcome.of_fault(job.run, _keys(job, chunk), fault)
    else:
        try:
            _execute(job, chunk)
            return True
        except (Contended, SessionLost):
            raise
        except (Exception, SystemExit) as error:
            if divisible:
                _split(job, chunk, parts=PARTS_AFTER_EXCEPTION)
                return False
            outcome = _outcome_of_error(job, chunk, error)
    if outcome.is_fault:
        run_log.announce(job.run, f"Key {chunk.keys[0]} failed: {outcome.log[0].message}", level=logging.ERROR)
    with transaction.atomic():
        record(job, chunk, outcome)
    return True


def _is_divisible(chunk: Chunk) -> bool:
    return len(chunk.group_sizes or chunk.keys) > 1


def _execute(job: Job, chunk: Chunk) -> None:
    keys, ctx = _keys(job, chunk), job.context(chunk_id=chunk.pk)
    ctx.divisible = _is_divisible(chunk)
    with job.blameless_contention(chunk), transaction.atomic() if job.process.transactional else nullcontext():
        with job.hook():
            job.process.execute(ctx, list(keys))
        with transaction.atomic(savepoint=not job.process.transactional):
            record(job, chunk, Outcome.of_report(job.run, chunk.chain, keys, ctx.report))


def _outcome_of_error(job: Job, chunk: Chunk, error: BaseException) -> Outcome:
    keys = _keys(job, chunk)
    if not isinstance(error, ValidationError):
        return Outcome.of_fault(job.run, keys, run_log.cause(error), error)
    ctx = job.context(chunk_id=chunk.pk)
    for key in keys:
        ctx.reject(key, " ".join(error.messages))
    return Outcome.of_report(job.run, chunk.chain, keys, ctx.report)


def _keys(job: Job, chunk: Chunk) -> list[Any]:
    """The keys as the process knows them: JSON has turned a UUID into text."""
    if job.process.model and isinstance(chunk.keys[0], str):
        return list(map(job.process.model._meta.pk.to_python, chunk.keys))
    return chunk.keys


def _split(job: Job, chunk: Chunk, *, parts: int) -> None:
    """Replace a chunk by smaller ones in the same place of its chain, to close in on the record at fault."""
    groups, position, pieces = chunk.groups, chunk.position, []
    for part in batched(groups, ceil(len(groups) / parts)):
        keys, sizes = flatten(part)
        pieces.append(Chunk(chain_id=chunk.chain_id, position=position, size=len(keys), keys=keys, group_sizes=sizes))
        position += len(keys)
    job.session.require()
    with transaction.atomic():
        chunk.delete()
        Chunk.objects.bulk_create(pieces)
        Run.objects.filter(pk=job.run.id).update(chunk_count=F("chunk_count") + len(pieces) - 1)
