"""The confirmation page that stands between a click and a run."""

import hashlib
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import timezone

from background import naming, runs
from background.actors import Actor
from background.admin import estimate
from background.admin.access import may_run, require
from background.admin.base import FastModelAdmin
from background.admin.widgets import answers, business_date_field, with_admin_widgets
from background.errors import Refused
from background.models import Run
from background.process import Process
from background.selection import Selection, SelectionKind


class RunOptions(forms.Form):
    date = business_date_field("The run treats this day as today. Documents that it drafts bear this date.")
    name = forms.CharField(
        label="Name of the run", required=False, max_length=naming.MAX_NAME_LENGTH, help_text="Optional."
    )
    page_id = forms.UUIDField(widget=forms.HiddenInput)


@dataclass(frozen=True)
class Launch:
    process: Process
    selection: Selection
    back_url: str
    from_list_view: bool = True
    carried: Sequence[tuple[str, str]] = ()
    """Hidden fields that bring a post back to the same action and selection."""

    def respond(self, admin: FastModelAdmin, request: HttpRequest) -> HttpResponse:
        require(may_run(request, self.process.name))
        step = request.POST.get("_step")
        data = request.POST if step else None
        options = with_admin_widgets(RunOptions(data, initial={"date": timezone.localdate(), "page_id": uuid.uuid4()}))
        parameters = with_admin_widgets(self.process.Parameters(data, prefix="param"))
        valid = all([options.is_valid(), parameters.is_valid()])
        refusal = None
        if valid and step in ("run", "preview"):
            try:
                run = self._submit(request, options.cleaned_data, answers(parameters), preview=step == "preview")
            except Refused as error:
                refusal = error
            else:
                # A name is used once, so a preview only carries it along to the real run.
                name = options.cleaned_data["name"] if run.preview else ""
                query = {"name": name} if name else {}
                return redirect(reverse("admin:background_run_change", args=[run.pk], query=query))
        records = estimate.count_records(
            self.process,
            self.selection,
            date=(options.cleaned_data.get("date") if step else None) or timezone.localdate(),
            params=parameters.cleaned_data if step else estimate.default_params(self.process),
            patient=step == "count",
        )
        return admin.page(
            request,
            "background/launch.html",
            title=self.process.label,
            launch=self,
            options=options,
            parameters=parameters,
            refusal=refusal,
            counted=step == "count",
            **self._outlook(records),
        )

    def _submit(self, request: HttpRequest, options: dict[str, Any], params: dict[str, Any], *, preview: bool) -> Run:
        # The same page with the same answers is the same run, however often it is sent.
        sent = sorted((name, values) for name, values in request.POST.lists() if name != "csrfmiddlewaretoken")
        return runs.submit(
            self.process.name,
            date=options["date"],
            params=params,
            selection=self.selection,
            name=None if preview else options["name"],
            preview=preview,
            actor=Actor.of_user(request.user),
            from_list_view=self.from_list_view,
            token=hashlib.sha256(repr((request.user.pk, request.get_full_path(), sent)).encode()).hexdigest(),
        )

    def _outlook(self, records: int | None) -> dict[str, Any]:
        chosen = runs.settings_for(self.process, from_list_view=self.from_list_view)
        return {
            "chosen": chosen,
            "mode_is_fixed": self.from_list_view and self.process.list_view_mode,
            "named": self.selection.kind == SelectionKind.NAMED,
            **estimate.outlook(self.process, records, chosen),
        }
