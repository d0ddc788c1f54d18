"""A change form that never undoes, unseen, what someone else has saved since it was opened."""

from collections.abc import Sequence
from copy import copy
from typing import Any

from django import forms
from django.contrib.admin.helpers import AdminErrorList
from django.contrib.admin.utils import unquote
from django.db import transaction
from django.db.models import Q
from django.http import HttpRequest, QueryDict
from unfold.admin import ModelAdmin

from background.admin.merging import Merge
from background.admin.shown import INPUT_NAME, Shown


class CarefulAdmin(ModelAdmin):
    change_form_before_template = "background/shown.html"

    def changeform_view(self, request: HttpRequest, object_id: str | None = None, *args: Any, **kwargs: Any) -> Any:
        if request.method != "POST":
            page = super().changeform_view(request, object_id, *args, **kwargs)
            if object_id and _is_form(page) and page.context_data["has_change_permission"]:
                page.context_data["shown"] = _shown_on(page)
            return page
        with transaction.atomic():
            if object_id and (shown := Shown.sent_with(request)) and self._lock_to_change(request, object_id):
                present = super().changeform_view(_as("GET", request), object_id, *args, **kwargs)
                if page := self._if_overtaken(request, shown, present):
                    return page
            return _still_showing(request, super().changeform_view(request, object_id, *args, **kwargs))

    def show_again(
        self, request: HttpRequest, object_id: str | None, form: forms.BaseForm, formsets: Sequence[Any]
    ) -> Any:
        """The change page, or with no id the add page, holding these bound forms and their errors."""
        page = self.changeform_view(_as("GET", request), object_id)
        return _still_showing(request, _holding(page, form, formsets)) if _is_form(page) else page

    def get_formset_kwargs(self, request: HttpRequest, obj: Any, inline: Any, prefix: str) -> dict[str, Any]:
        """Rows move between pages as others come and go, so a form that was sent keeps its own, and gets the new."""
        kwargs = super().get_formset_kwargs(request, obj, inline, prefix)
        if kwargs.get("per_page") and (shown := Shown.sent_with(request)) and prefix in shown.newest:
            rows = Q(pk__in=list(shown.rows[prefix])) | Q(pk__gt=shown.newest[prefix])
            kwargs |= {"queryset": kwargs["queryset"].filter(rows), "per_page": None}
        return kwargs

    def _lock_to_change(self, request: HttpRequest, object_id: str) -> bool:
        """False if there is nothing that this user may change, which Django's own view then says."""
        if record := self.get_object(request, unquote(object_id)):
            list(self.model._base_manager.filter(pk=record.pk).select_for_update(no_key=True).values_list("pk"))
            record = self.get_object(request, unquote(object_id))
        return record is not None and self.has_change_permission(request, record)

    def _if_overtaken(self, request: HttpRequest, shown: Shown, present: Any) -> Any:
        """The page with both users' changes, or None if the other has changed nothing that this form would undo."""
        form, merge = present.context_data["adminform"].form, Merge(shown, request.POST)
        inlines = [inline for inline in _editable_inlines(present) if inline.formset.prefix in shown.rows]
        merge.take_form(form)
        for inline in inlines:
            merge.take_formset(inline.formset)
        if not merge.news:
            return None
        now = _shown_on(present)
        for prefix, newest in shown.newest.items():
            now.newest[prefix] = max([newest, *map(int, now.rows.get(prefix, []))])
        data = merge.data
        data[INPUT_NAME] = str(now)
        merged, record = _as("POST", request, data), copy(form.instance)  # Validating writes to the record.
        formsets = [
            type(inline.formset)(**self.get_formset_kwargs(merged, record, inline.opts, inline.formset.prefix))
            for inline in inlines
        ]
        present.context_data.update(shown=now, news=merge.news, files_lost=bool(request.FILES))
        return _holding(present, type(form)(data, instance=record), formsets)


def _as(method: str, request: HttpRequest, data: QueryDict | None = None) -> HttpRequest:
    other = copy(request)
    other.method, other.POST = method, request.POST if data is None else data  # type: ignore[assignment]
    return other


def _is_form(page: Any) -> bool:
    return "adminform" in (getattr(page, "context_data", None) or {})


def _editable_inlines(page: Any) -> list[Any]:
    return [inline for inline in page.context_data["inline_admin_formsets"] if inline.has_change_permission]


def _shown_on(page: Any) -> Shown:
    return Shown.of([page.context_data["adminform"].form], [inline.formset for inline in _editable_inlines(page)])


def _holding(page: Any, form: Any, formsets: Sequence[Any]) -> Any:
    context, by_prefix = page.context_data, {formset.prefix: formset for formset in formsets}
    context["adminform"].form = form
    for inline in context["inline_admin_formsets"]:
        inline.formset = by_prefix.get(inline.formset.prefix, inline.formset)
    context["errors"] = AdminErrorList(form, formsets)
    return page


def _still_showing(request: HttpRequest, page: Any) -> Any:
    """A form that comes back with errors still rests on what was first shown."""
    if _is_form(page):
        page.context_data["shown"] = request.POST.get(INPUT_NAME)
    return page
