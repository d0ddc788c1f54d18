"""The parts of a run's page: its totals, its errors by cause, and what it made."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest
from django.utils import timezone
from django.utils.text import capfirst

from background.admin.access import may_view
from background.admin.counting import count_within
from background.admin.links import list_url, record_url
from background.models import Level, LogEntry, Run
from background.process import Process, registry

ERRORS_GROUPED = 2000
CAUSES_SHOWN = 12
RECORDS_SHOWN = 8
RESULT_SECONDS = 0.04
# Dates, amounts and most references hold a digit, and are what sets messages of one cause apart.
PARTICULAR = re.compile(r"(?<!\S)(?=\S*\d)\S*\w")


@dataclass(frozen=True)
class Line:
    entry: LogEntry
    url: str


@dataclass(frozen=True)
class Cause:
    message: str
    count: int
    lines: list[Line]
    varies: bool

    @property
    def more(self) -> int:
        return self.count - len(self.lines)


def process_of(run: Run) -> Process:
    """An old run may name a process that is no longer installed."""
    return registry.get(run.process, Process)()


def linked(run: Run, entries: Iterable[LogEntry]) -> list[Line]:
    model = process_of(run).model
    return [Line(entry, record_url(model, entry.key)) for entry in entries]


def causes(run: Run) -> list[Cause]:
    """The commonest causes among the run's first errors."""
    errors = run.log.filter(level=Level.ERROR).exclude(record="").values_list("key", "record", "message")
    groups = defaultdict(list)
    for error in errors[:ERRORS_GROUPED]:
        groups[PARTICULAR.sub("…", error[2])].append(error)
    found = []
    for shape, members in sorted(groups.items(), key=lambda group: -len(group[1]))[:CAUSES_SHOWN]:
        varies = len({message for *_, message in members}) > 1
        shown = (LogEntry(key=key, record=record, message=text) for key, record, text in members[:RECORDS_SHOWN])
        found.append(Cause(shape if varies else members[0][2], len(members), linked(run, shown), varies))
    return found


def totals(run: Run) -> dict[str, Any]:
    """Plain counts, and a table of money with a row for each currency."""
    process, stored = process_of(run), run.totals
    names = [name for name, amounts in stored.items() if any(amounts)]
    currencies = sorted({currency for amounts in stored.values() for currency in amounts if currency})

    def cell(name: str, currency: str) -> str:
        return process.amount_text(stored[name][currency], currency) if currency in stored[name] else ""

    return {
        "counts": [(name, f"{amounts['']:,f}") for name, amounts in stored.items() if "" in amounts],
        "names": names,
        "rows": [(currency, [cell(name, currency) for name in names]) for currency in currencies],
    }


def results(request: HttpRequest, run: Run) -> list[tuple[str, int | None, str]]:
    offered = [result for result in process_of(run).results(run.id) if may_view(request, result.records.model)]
    counted = [(result, count_within(result.records, RESULT_SECONDS)) for result in offered]
    return [(each.label, count, list_url(each.records.model, each.query)) for each, count in counted if count != 0]


def parameters(process_name: str, stored: dict[str, Any]) -> list[tuple[str, str]]:
    """Stored parameters under their form's labels, without those that were left empty."""
    shown = []
    for name, value in stored.items():
        field = registry.get(process_name, Process).Parameters.base_fields.get(name)
        if isinstance(value, bool):
            value = "yes" if value else "no"
        elif isinstance(value, list):
            value = ", ".join(map(str, value))
        if value not in (None, ""):
            shown.append((str((field and field.label) or capfirst(name.replace("_", " "))), str(value)))
    return shown


def log_text(run: Run) -> Iterator[str]:
    """One line an entry, each under the run's name and id; a traceback follows its entry, indented."""
    for entry in run.log.iterator():
        at = timezone.localtime(entry.at).isoformat(timespec="seconds")
        text = "\n    ".join([*str(entry).splitlines(), *entry.traceback.splitlines()])
        yield f"{at} {entry.level.upper()} {run.name or run.label} [{run.id}] {text}\n"
