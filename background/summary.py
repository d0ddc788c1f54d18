"""A run in words: for the log, for commands and for the summary e-mail."""

import logging
from typing import Any

from django.core.mail import send_mail
from django.db.models import Count, Min

from background import run_log
from background.models import Level, Notify, ProcessSettings, Run
from background.models.settings import split_addresses

CAUSES_SHOWN = 10


def headline(run: Run) -> str:
    counts = {"succeeded": run.succeeded, "skipped": run.skipped, "failed": run.failed}
    if run.not_reached:
        counts["not reached" if run.is_finished else "to go"] = run.not_reached
    outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items())
    return f"{run.get_status_display()}: {run.selected:,} selected, {outcomes}"


def causes(run: Run, level: Level = Level.ERROR) -> Any:
    """What is logged of records by message, commonest first: rows of `message`, `count` and an `example` record."""
    entries = run.log.filter(level=level).exclude(record="")
    return entries.values("message").annotate(count=Count("*"), example=Min("record")).order_by("-count", "example")


def _cause_line(level: Level, cause: dict[str, Any]) -> str:
    others = f" and {cause['count'] - 1:,} more" if cause["count"] > 1 else ""
    return f"  {level.label}: {cause['example']}{others}: {cause['message']}"


def as_text(run: Run) -> str:
    title = f"Preview of {run.name or run.label}" if run.preview else run.name or run.label
    lines = [f"{title} for {run.date} [{run.id}]", f"  {headline(run)}, in {run.seconds:.2f} s"]
    if run.message:
        lines.append(f"  {run.message}")
    for name, amounts in run.totals.items():
        shown = ", ".join(f"{amount:,f} {currency}".strip() for currency, amount in amounts.items())
        lines.append(f"  {name}: {shown}")
    commonest = list(causes(run)[:CAUSES_SHOWN]) if run.failed else []
    lines += [_cause_line(Level.ERROR, cause) for cause in commonest]
    if commonest and (unlisted := run.failed - sum(cause["count"] for cause in commonest)):
        lines.append(f"  The log names {unlisted:,} more.")
    warnings = list(causes(run, Level.WARNING)[: CAUSES_SHOWN + 1])
    lines += [_cause_line(Level.WARNING, cause) for cause in warnings[:CAUSES_SHOWN]]
    if len(warnings) > CAUSES_SHOWN:
        lines.append("  The log has more warnings.")
    return "\n".join(lines)


def as_data(run: Run) -> dict[str, Any]:
    """For --json. Amounts are decimals, to be written as text."""
    fields = (
        "id name process status message preview date params mode scope_size queue_size started_by selected succeeded "
        "skipped failed not_reached totals created_at started_at finished_at"
    )
    return {field: getattr(run, field) for field in fields.split()} | {
        "selection": run.selection_label,
        "chains": run.chain_count,
        "chunks": run.chunk_count,
        "seconds": round(run.seconds, 3),
        "follows": run.follows_id,
        "retry_of": run.retry_of_id,
        "errors": list(causes(run)[:CAUSES_SHOWN]) if run.failed else [],
        "warnings": list(causes(run, Level.WARNING)[:CAUSES_SHOWN]),
    }


def mail_summary(run: Run) -> None:
    """Sent after the run's end has committed, so that no trouble with mail can touch it."""
    wanted = [Notify.ALWAYS, Notify.ERRORS] if run.has_errors else [Notify.ALWAYS]
    chosen = ProcessSettings.objects.filter(process=run.process, notify__in=wanted).first()
    if run.preview or chosen is None:
        return
    starter = [run.user.email] if run.user and run.user.email else []
    if recipients := list(dict.fromkeys([*starter, *split_addresses(chosen.recipients)])):
        try:
            send_mail(f"{run}: {headline(run)}", as_text(run), None, recipients)
        except Exception as error:
            message = f"The summary was not mailed. {run_log.cause(error)}"
            run_log.entry(run, Level.WARNING, message).save()
            run_log.announce(run, message, level=logging.WARNING)
