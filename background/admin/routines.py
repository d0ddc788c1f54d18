"""Routines: editing them, running them by hand, and their history."""

import re
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import OuterRef, QuerySet, Subquery
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern, path, reverse
from django.utils import formats, timezone
from django.utils.html import format_html, format_html_join
from unfold.decorators import action

from background import routines
from background.actors import Actor
from background.admin import report
from background.admin.access import may_run, may_view, require
from background.admin.base import FastModelAdmin, ReadOnlyAdmin
from background.admin.links import list_url
from background.admin.steps import StepInline
from background.admin.widgets import business_date_field, with_admin_widgets
from background.configuration import save_changes
from background.errors import Refused
from background.models import Routine, RoutineRun, Run, SettingChange
from background.process import label_of, registry
from background.templatetags.background import status_badge


class DateForm(forms.Form):
    date = business_date_field("A routine runs once a date, and hands the date to its steps.")


def step_texts(routine: Routine) -> list[str]:
    texts = []
    for step in routine.steps.all():
        details = [f"{label}: {value}" for label, value in report.parameters(step.process, step.params)]
        details += ["all records"] if step.select_all else []
        texts.append(f"{step} ({', '.join(details)})" if details else str(step))
    return texts


def may_run_steps(request: HttpRequest, routine: Routine) -> bool:
    """A routine runs for a user, by hand or on schedule, only what they may run themselves."""
    return all(may_run(request, step.process) for step in routine.steps.all() if step.process in registry)


def may_start(request: HttpRequest, routine: Routine) -> bool:
    if not routine.steps.all():  # It may still close a date.
        return request.user.has_perm("background.change_routine")
    return may_view(request, Routine) and may_run_steps(request, routine)


@admin.register(Routine)
class RoutineAdmin(FastModelAdmin):
    list_display = ["label", "step_list", "schedule", "next_run", "last_run"]
    list_before_template = "background/routine_list_top.html"
    sortable_by = ()
    actions = None
    actions_detail = ["run_by_hand"]
    inlines = [StepInline]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Routine]:
        last = RoutineRun.objects.filter(routine=OuterRef("pk"))[:1]
        return Routine.objects.prefetch_related("steps").annotate(
            last_date=Subquery(last.values("date")), last_status=Subquery(last.values("status"))
        )

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return super().has_change_permission(request) and (obj is None or may_run_steps(request, obj))

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        as_text = ["step_list"] if obj and not self.has_change_permission(request, obj) else []
        return [
            (None, {"fields": ["label", "name", "closes_date", *as_text]}),
            ("Schedule", {"fields": ["enabled", "time_of_day", "cron", *(["next_run", "last_run"] if obj else [])]}),
        ]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return ["name", "step_list", "next_run", "last_run"] if obj else []

    @admin.display(description="Steps")
    def step_list(self, routine: Routine) -> str:
        items = format_html_join("", "<li>{}</li>", ((text,) for text in step_texts(routine)))
        return format_html('<ol class="tr-numbered">{}</ol>', items)

    def schedule(self, routine: Routine) -> str:
        if routine.time_of_day is not None:
            return f"Daily at {routine.time_of_day:%H:%M}"
        if monthly := re.fullmatch(r"(\d+) (\d+) (\d+|L) \* \*", routine.cron):
            minute, hour, day = monthly.groups()
            return f"Monthly on {'the last day' if day == 'L' else f'day {day}'} at {hour:0>2}:{minute:0>2}"
        return routine.cron or "By hand"

    def next_run(self, routine: Routine) -> str:
        return formats.date_format(due, "DATETIME_FORMAT") if (due := routine.next_due) else status_badge("off")

    def last_run(self, routine: Any) -> str:
        if routine.last_date is None:
            return "Never"
        history = list_url(RoutineRun, f"routine__id__exact={routine.pk}")
        day = formats.date_format(routine.last_date)
        return format_html('<a class="tr-link" href="{}">{}</a> {}', history, day, status_badge(routine.last_status))

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        if change:
            save_changes(obj, who=request.user.get_username())
        else:
            obj.next_date = timezone.localdate() if obj.enabled else None
            obj.save()
            _record(request, obj, "routine", "", obj.name)

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        before = step_texts(Routine.objects.get(pk=form.instance.pk))
        super().save_related(request, form, formsets, change)
        steps = [step for step in formsets[0].forms if step.instance.pk]
        # A step that was added and never dragged has no position yet, and stands last.
        steps.sort(key=lambda step: (step.cleaned_data.get("position") is None, step.instance.position))
        for position, step in enumerate(steps, start=1):
            form.instance.steps.filter(pk=step.instance.pk).update(position=position)
        if (after := step_texts(Routine.objects.get(pk=form.instance.pk))) != before:
            _record(request, form.instance, "steps", "; ".join(before), "; ".join(after))

    def delete_model(self, request: HttpRequest, obj: Routine) -> None:
        _record(request, obj, "routine", obj.name, "")
        super().delete_model(request, obj)

    def has_run_permission(self, request: HttpRequest, object_id: str) -> bool:
        routine = self.get_object(request, object_id)
        return routine is not None and may_start(request, routine)

    @action(description="Run now", url_path="run", icon="play_arrow", permissions=["run"])
    def run_by_hand(self, request: HttpRequest, object_id: str) -> HttpResponse:
        routine, today = self.get_object(request, object_id), timezone.localdate()
        form = with_admin_widgets(DateForm(request.POST or None, initial={"date": routines.open_date(today)}))
        if form.is_valid():
            date = form.cleaned_data["date"]
            try:
                routine_run = routines.start(routine, date=date, today=today, actor=Actor.of_user(request.user))
            except Refused as refusal:
                if (routine_run := routine.routine_runs.filter(date=date).first()) is None:
                    form.add_error("date", str(refusal))
                else:
                    messages.info(request, str(refusal))
            if routine_run:
                return redirect("admin:background_routinerun_change", routine_run.pk)
        context = {"title": f"Run {routine}", "original": routine, "form": form, "steps": step_texts(routine)}
        return self.page(request, "background/routine_start.html", **context)


def _record(request: HttpRequest, routine: Routine, setting: str, before: str, after: str) -> None:
    who = request.user.get_username()
    SettingChange.objects.create(who=who, subject=str(routine), setting=setting, before=before, after=after)


@admin.register(RoutineRun)
class RoutineRunAdmin(ReadOnlyAdmin):
    list_display = ["__str__", "state", "started_by", "started_at", "finished_at"]
    list_filter = ["routine", "status"]
    list_select_related = ["routine"]
    sortable_by = ()

    @admin.display(description="Status")
    def state(self, routine_run: RoutineRun) -> str:
        return status_badge(routine_run.status)

    def get_urls(self) -> list[URLPattern]:
        wrap = self.admin_site.admin_view
        return [
            path("", wrap(self.changelist_view), name="background_routinerun_changelist"),
            path("<int:pk>/change/", wrap(self.progress_view), name="background_routinerun_change"),
        ]

    def progress_view(self, request: HttpRequest, pk: int) -> HttpResponse:
        shown = get_object_or_404(RoutineRun.objects.select_related("routine", "user"), pk=pk)
        require(self.has_view_permission(request) or shown.user_id == request.user.pk)
        resumable = shown.status == RoutineRun.Status.FAILED and may_start(request, shown.routine)
        return self.page(
            request,
            "background/routine_run.html",
            title=str(shown),
            original=shown,
            started_by=shown.started_by,
            runs=Run.objects.filter(routine_run=shown).light().order_by("created_at"),
            to_come=[label_of(step["process"]) for step in shown.steps_left[1:]],
            resume_url=resumable and reverse("admin:background_routine_run_by_hand", args=[shown.routine_id]),
        )
