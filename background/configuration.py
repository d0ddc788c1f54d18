"""Changes to settings, checked and put on record. The admin and the command both come through here."""

from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from background.errors import Refused
from background.models import Limits, ProcessSettings, Routine, SettingChange
from background.parameters import explain


def save_changes(row: ProcessSettings | Limits | Routine, *, who: str) -> list[SettingChange]:
    """Save the editable fields in which an existing row differs from the database, or raise Refused."""
    try:
        row.full_clean()
    except ValidationError as error:
        raise Refused(explain(error.message_dict)) from None
    model: Any = type(row)
    with transaction.atomic():
        stored = model.objects.select_for_update(no_key=True).get(pk=row.pk)
        editable = (field.name for field in model._meta.concrete_fields if field.editable)
        changed = {name: getattr(row, name) for name in editable if getattr(row, name) != getattr(stored, name)}
        changes = [
            SettingChange(
                who=who, subject=str(row), setting=name, before=_text(getattr(stored, name)), after=_text(new)
            )
            for name, new in changed.items()
        ]
        if isinstance(row, Routine) and "enabled" in changed:
            # The days on which it was off are not missed days, to be caught up.
            changed["next_date"] = row.next_date = timezone.localdate() if row.enabled else None
        model.objects.filter(pk=row.pk).update(**changed)
        return SettingChange.objects.bulk_create(changes)


def _text(value: Any) -> str:
    return "" if value is None else str(value)
