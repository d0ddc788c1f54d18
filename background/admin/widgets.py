"""Gives plain Django forms, such as a process's parameters, the look of the rest of the admin."""

from datetime import date
from typing import Any, TypeVar

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from unfold import widgets

Form = TypeVar("Form", bound=forms.BaseForm)


def with_admin_widgets(form: Form) -> Form:
    for field in form.fields.values():
        plain = field.widget
        if isinstance(plain, forms.CheckboxInput):
            field.widget = widgets.UnfoldBooleanWidget(plain.attrs)
        elif type(plain) is forms.Select:
            field.widget = widgets.UnfoldAdminSelectWidget(plain.attrs, choices=plain.choices)
        elif not plain.is_hidden:
            if isinstance(plain, forms.DateInput):
                # The browser's own picker sends ISO dates, so 03/04 is never read the wrong way round.
                field.widget = forms.DateInput({**plain.attrs, "type": "date"}, format="%Y-%m-%d")
            field.widget.attrs["class"] = " ".join(widgets.INPUT_CLASSES)
    return form


def answers(form: forms.Form) -> dict[str, Any]:
    """A valid form's parameters. An optional one that was emptied stays empty, where None would ask for its default."""
    return {name: "" if value is None else value for name, value in form.cleaned_data.items()}


def business_date_field(help_text: str) -> forms.DateField:
    in_calendar = [MinValueValidator(date(1900, 1, 1)), MaxValueValidator(date(2999, 12, 31))]
    return forms.DateField(
        label="Business date", input_formats=["%Y-%m-%d"], validators=in_calendar, help_text=help_text
    )
