"""What a form changed, in words and with the values, for the record's history."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from django import forms
from django.db.models import Model

from billing.calc.money import plain


def describe_edit(form: forms.BaseForm, formsets: Iterable[Any]) -> str:
    parts = _changes(form)
    for formset in formsets:
        for row in formset.initial_forms:
            if row not in formset.deleted_forms and (changes := _changes(row)):
                parts.append(f"{row.instance}: {', '.join(changes)}")
        parts += [f"added “{row}”" for row in formset.new_objects]
        parts += [f"removed “{row}”" for row in formset.deleted_objects]
    return f"Edited: {'; '.join(parts)}" if parts else "Saved without changes"


def _changes(form: forms.BaseForm) -> list[str]:
    fields = (form[name] for name in form.changed_data)
    return [
        f"{str(field.label).lower()} from {_shown(field.field, field.initial)} "
        f"to {_shown(field.field, form.cleaned_data[field.name])}"
        for field in fields
    ]


def _shown(field: forms.Field, value: Any) -> str:
    if isinstance(field, forms.ModelChoiceField) and value and not isinstance(value, Model):
        value = field.to_python(value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Decimal):
        return plain(value)
    if isinstance(value, list):
        value = "+".join(value)
    return "empty" if value in (None, "") else f"“{value}”"
