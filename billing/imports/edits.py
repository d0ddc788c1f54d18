"""Which fields an import changes in the records that were there, as the trail has it."""

from billing.history.trail import Fact
from billing.imports.faults import quoted
from billing.imports.importers.base import Importer
from billing.text.events import changed_values


def summarise_edit(importer: Importer, fact: Fact) -> None:
    if fact.old is None or fact.new is None:
        return
    summary, old, new = importer.summary, fact.old, fact.new
    summary.remark("Added", (f"{fact.record} {part}" for part in new if part not in old))
    both = old.keys() & new.keys()
    for value in changed_values({name: old[name] for name in both}, {name: new[name] for name in both}):
        part, _, field = value.field.rpartition(": ")
        record, column = f"{fact.record} {part}".strip(), importer.column_of(field) or field
        if not value.new:
            summary.remark(f"Cleared {column}", [f"{record} had {quoted(value.old)}"])
        elif not value.old:
            summary.remark(f"Filled in {column}", [f"{record} with {quoted(value.new)}"])
        else:
            summary.remark(f"Changed {column}", [f"{record} from {quoted(value.old)} to {quoted(value.new)}"])
