"""What the background processes have left undone."""

from collections.abc import Sequence

from django.db.models import QuerySet

from background import attention
from background.attention import StoppedRoutine
from background.models import Failure, Routine, Run
from background.process import get_process, label_of
from billing.attention.base import Entry, Horizon, Kind
from billing.attention.contracts import unbilled
from billing.attention.documents import document_entry
from billing.contracts.loading import load_contracts
from billing.models import Document


def _failed_records(horizon: Horizon) -> QuerySet[Failure]:
    """A document that could not be mailed stands under `not_sent`."""
    return attention.failed_records().exclude(process="send_documents").order_by("since", "id")


def _describe_failures(failures: Sequence[Failure], horizon: Horizon) -> list[Entry]:
    of_documents = [each for each in failures if get_process(each.process).model is Document]
    documents = Document.objects.in_bulk([int(each.key) for each in of_documents])
    contracts = load_contracts(int(each.key) for each in failures if each.process in ("billing", "activate_contracts"))
    dues = dict(zip(contracts, unbilled(list(contracts.values()), horizon.through), strict=True))
    entries = []
    for failure in failures:
        entry = Entry(failure, failure.record, failure.since, f"{label_of(failure.process)}: {failure.message}")
        if failure in of_documents and (document := documents.get(int(failure.key))):
            entry = document_entry(document, entry.message)._replace(subject=failure, since=failure.since)
        elif failure.process in ("billing", "activate_contracts") and (key := int(failure.key)) in dues:
            since = min(failure.since, dues[key].since or failure.since)
            entry = entry._replace(since=since, amount=dues[key].amount, currency=contracts[key].currency)
        entries.append(entry)
    return entries


def _describe_runs(runs: Sequence[Run], horizon: Horizon) -> list[Entry]:
    return [Entry(run, str(run.pk), run.date, f"{run} stopped with work left. {run.message}".strip()) for run in runs]


def _describe_routines(stopped: Sequence[StoppedRoutine], horizon: Horizon) -> list[Entry]:
    return [Entry(each, each.routine.name, each.since, each.message) for each in stopped]


KINDS = [
    Kind(
        "routine_stopped",
        "Routines that have stopped",
        Routine,
        lambda _: attention.stopped_routines(),
        _describe_routines,
    ),
    Kind("run_unfinished", "Runs with work left", Run, lambda _: attention.unfinished_runs(), _describe_runs),
    Kind("record_failed", "Records that failed", Run, _failed_records, _describe_failures),
]
