"""The rows that `migrate` adds for registered processes and shipped routines. Existing rows are left alone."""

from typing import Any

from django.conf import settings
from django.contrib.auth.models import Permission
from django.contrib.contenttypes.models import ContentType
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from background.models import ProcessSettings, Routine, RoutineStep, Run
from background.process import permission_codename, public_processes, registry


def install(**signal: Any) -> None:
    # `flush` sends the signal too, without a plan. After a partial `migrate`, the tables may not match the models.
    if "plan" in signal and migrations_pending():
        return
    install_permissions()
    for process in public_processes():
        ProcessSettings.of(process)
    routines: dict[str, Any] = settings.BACKGROUND_ROUTINES
    for name, shipped in routines.items():
        fields = {field: value for field, value in shipped.items() if field != "steps"}
        routine, created = Routine.objects.get_or_create(name=name, defaults=fields)
        if created:
            RoutineStep.objects.bulk_create(
                RoutineStep(routine=routine, position=position, process=process)
                for position, process in enumerate(shipped["steps"], start=1)
            )


def install_permissions() -> None:
    content_type = ContentType.objects.get_for_model(Run)
    Permission.objects.bulk_create(
        (
            Permission(content_type=content_type, codename=permission_codename(name), name=f"Can run {process.label}")
            for name, process in registry.items()
        ),
        ignore_conflicts=True,
    )


def migrations_pending() -> bool:
    executor = MigrationExecutor(connection)
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))
