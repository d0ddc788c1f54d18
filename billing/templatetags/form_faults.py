"""The list of a form's faults that stands above it, since a field may be far down the page, folded or hidden."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from django import forms, template
from django.utils.text import capfirst

register = template.Library()


class Fault(NamedTuple):
    place: str
    anchor: str
    message: str


@register.simple_tag
def faults_of(form: Any, formsets: Any) -> list[Fault]:
    """`formsets` are as the admin wraps them. The form's faults that are about no field are left to its page."""
    faults = list(_of_fields(form)) if form else []
    for inline in formsets or ():
        formset, noun = inline.formset, capfirst(inline.opts.verbose_name)
        group = f"{formset.prefix}-group"
        faults += [Fault(capfirst(inline.opts.verbose_name_plural), group, text) for text in formset.non_form_errors()]
        for position, row in enumerate(formset.forms, 1):
            if not row.data.get(row.add_prefix("DELETE")):
                name = f"{noun} {getattr(row.instance, 'number', None) or position}"
                faults += [Fault(name, group, text) for text in row.non_field_errors()]
                faults += [each._replace(place=f"{name}, {each.place}") for each in _of_fields(row)]
    return faults


def _of_fields(form: forms.BaseForm) -> Iterator[Fault]:
    for field in form:
        for message in field.errors:
            yield Fault(str(field.label), field.auto_id, str(message))
