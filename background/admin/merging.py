"""Joins what a user typed into a form with what someone else has saved since it was opened."""

from collections.abc import Iterable
from typing import Any

from django import forms
from django.http import QueryDict
from django.utils.text import capfirst

from background.admin.shown import Row, Shown, Values, values_of, values_of_field, within


class Merge:
    """What was typed stays, and what only the other changed is taken over."""

    def __init__(self, shown: Shown, typed: QueryDict) -> None:
        self.shown = shown
        self.values: Values = dict(typed.lists())
        self.news: list[str] = []
        """What the other changed, in words. If there is none, the form may be saved as it was typed."""

    @property
    def data(self) -> QueryDict:
        data = QueryDict(mutable=True)
        for name, sent in self.values.items():
            if sent:  # A box that is not ticked is left out.
                data.setlist(name, sent)
        return data

    def take_form(self, present: forms.BaseForm, title: str = "") -> None:
        self.values |= self._merged(present, self.shown.values, self.values, title)

    def take_formset(self, present: Any) -> None:
        prefix, key_name, shown = present.prefix, present.model._meta.pk.name, self.shown.rows[present.prefix]
        typed = self._remove_rows(prefix)
        old = {row[key_name][0]: row for row in typed if any(row.get(key_name, []))}
        stored = [self._stored_row(form, shown, old) for form in present.initial_forms]
        new = [row for row in typed if not any(row.get(key_name, []))]
        remaining = {str(form.instance.pk) for form in present.initial_forms}
        for key, row in shown.items():
            if key in remaining:
                continue
            mine = old.get(key, row.values)
            if mine.get("DELETE") or all(_same(sent, mine.get(name)) for name, sent in row.values.items()):
                self.news.append(f"“{row.title}” was removed.")
            else:
                self.news.append(f"“{row.title}” was removed. What you typed into it is kept as a new row.")
                new.append(mine | {key_name: []})
        for index, values in enumerate([*stored, *new]):
            self.values |= _under(f"{prefix}-{index}", values)
        self.values |= _under(prefix, {"INITIAL_FORMS": [str(len(stored))], "TOTAL_FORMS": [str(len(stored + new))]})

    def _remove_rows(self, prefix: str) -> Iterable[Values]:
        rows: dict[int, Values] = {}
        for name in within(prefix, self.values):
            index, _, rest = name.partition("-")
            if index.isdecimal():
                rows.setdefault(int(index), {})[rest] = self.values.pop(f"{prefix}-{name}")
        return [row for _, row in sorted(rows.items())]

    def _stored_row(self, present: Any, shown: dict[str, Row], typed: dict[str, Values]) -> Values:
        key, prefix = str(present.instance.pk), present.prefix
        if key not in shown:
            self.news.append(f"“{present.instance}” was added.")
            return within(prefix, values_of(present))
        mine = _under(prefix, typed.get(key, shown[key].values))
        return within(prefix, mine | self._merged(present, _under(prefix, shown[key].values), mine, shown[key].title))

    def _merged(self, present: forms.BaseForm, shown: Values, typed: Values, title: str) -> Values:
        """The values to take over from the present form."""
        taken: Values = {}
        for field in present:
            theirs = {name: now for name, now in values_of_field(field).items() if not _same(now, shown.get(name))}
            disputed = [name for name, now in theirs.items() if not _same(now, typed.get(name))]
            mine = [name for name in disputed if name in shown and not _same(shown[name], typed.get(name))]
            taken |= {name: theirs[name] for name in disputed if name not in mine}
            if disputed:
                label = f"{title}: {field.label}" if title else capfirst(field.label)
                kept = " The form keeps what you typed, which would replace that." if mine else ""
                self.news.append(f"{label} is now {_in_words(field)}.{kept}")
        return taken


def _under(prefix: str, values: Values) -> Values:
    return {f"{prefix}-{name}": sent for name, sent in values.items()}


def _same(one: list[str] | None, other: list[str] | None) -> bool:
    """A browser has its own order of choices and its own line ends, and sends nothing for some empty inputs."""
    first, second = (sorted(text.strip().splitlines() for text in sent or [] if text.strip()) for sent in (one, other))
    return first == second


def _in_words(bound: forms.BoundField) -> str:
    field, value = bound.field, bound.value()
    if isinstance(field, forms.BooleanField):
        return "ticked" if value else "not ticked"
    if hasattr(field.widget, "inner_form"):
        return ", ".join(f"{each.label} {_in_words(each)}" for each in field.widget.inner_form("", value)) or "empty"
    texts = [text for text in values_of_field(bound).get(bound.html_name, [str(value or "")]) if text]
    if isinstance(field, forms.ModelChoiceField) and field.queryset is not None:
        chosen = field.queryset.filter(**{f"{field.to_field_name or 'pk'}__in": texts})
        texts = list(map(field.label_from_instance, chosen))
    elif isinstance(field, forms.ChoiceField):
        labels = {str(key): str(label) for key, label in field.choices}  # type: ignore[misc,union-attr]
        texts = [labels.get(text, text) for text in texts]
    return f"“{', '.join(texts)}”" if texts else "empty"
