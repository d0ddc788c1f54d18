"""Which runs the admin lists, and which of them still need someone's attention."""

import datetime
from typing import Any

from django.contrib import admin
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.http import HttpRequest
from django.utils import timezone

from background.models import Run, Status
from background.models.runs import RunQuerySet
from background.process import registry
from background.selection import SelectionKind

ATTENTION_DAYS = 14


def listed_runs() -> RunQuerySet:
    unlisted = [name for name, process in registry.items() if not process.listed]
    return Run.objects.exclude(process__in=unlisted).light()


def unresolved(runs: QuerySet[Run]) -> QuerySet[Run]:
    """Recent runs with failures that neither a retry nor a later run over everything has taken up."""
    later = Run.objects.filter(
        process=OuterRef("process"),
        process__in=[name for name, process in registry.items() if not process.internal],
        created_at__gt=OuterRef("created_at"),
        date__gte=OuterRef("date"),
        selection_kind=SelectionKind.EVERYTHING,
        status=Status.COMPLETED,
        preview=False,
        retry_of=None,
    )
    return runs.filter(
        Q(failed__gt=0) | Q(status=Status.FAILED),
        ~Exists(later),
        created_at__gte=timezone.now() - datetime.timedelta(days=ATTENTION_DAYS),
        preview=False,
        retried_by=None,
    )


class OutcomeFilter(admin.SimpleListFilter):
    title = parameter_name = "outcome"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("running", "In progress"), ("unresolved", "Needs attention"), ("errors", "With failed records")]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Run]) -> QuerySet[Run]:
        match self.value():
            case "running":
                return queryset.filter(finished_at=None)
            case "unresolved":
                return unresolved(queryset)
            case "errors":
                return queryset.filter(failed__gt=0)
        return queryset


class ProcessFilter(admin.SimpleListFilter):
    title = parameter_name = "process"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(name, process.label) for name, process in sorted(registry.items()) if process.listed]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Run]) -> QuerySet[Run]:
        if not (name := self.value()):
            return queryset
        return queryset.filter(process=name) if name in registry else queryset.none()
