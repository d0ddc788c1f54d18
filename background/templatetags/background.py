import datetime
import math
from typing import Any

from django import template
from django.contrib import admin
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.html import format_html

from background import attention
from background.models import Routine, RoutineRun
from background.workers.heartbeat import workers_alive

register = template.Library()
NOTICES_SHOWN = 3


@register.inclusion_tag("background/worker_notice.html")
def worker_notice() -> dict[str, Any]:
    """For every page that waits on a worker."""
    return {"alive": workers_alive()}


@register.inclusion_tag("background/routine_notices.html", takes_context=True)
def routine_notices(context: Any) -> dict[str, Any]:
    """Each routine that has stopped, with the button that sets it going."""
    from background.admin import access  # The admin's own modules import this one.

    request = context["request"]
    stopped = attention.stopped_routines()[:NOTICES_SHOWN] if access.may_view(request, Routine) else []
    notices = [
        (
            each,
            access.may_start(request, each.routine) if each.routine_run else access.may_decide_on_missed_days(request),
        )
        for each in stopped
    ]
    return {"notices": notices, "may_see_history": access.may_view(request, RoutineRun), "today": timezone.localdate()}


@register.simple_tag(takes_context=True)
def error_page(context: Any, title: str, text: str) -> str:
    """A whole page, in the site's frame for whoever is signed in."""
    request = context["request"]
    request.current_app = admin.site.name
    site = admin.site.each_context(request)
    frame = "admin/base_site.html" if site["has_permission"] else "unfold/layouts/unauthenticated.html"
    # With no messages: a browser that asks for a missing icon would take those meant for the next page.
    page = {**site, "frame": frame, "title": title, "text": text, "messages": []}
    return render_to_string("background/error.html", page, request)


@register.filter
def minutes(span: datetime.timedelta) -> str:
    return f"{math.ceil(span.total_seconds() / 60)} minutes"


@register.filter
def number(value: float) -> str:
    """With thousands separators. A kind of integer that has a spelling of its own keeps it."""
    return f"{value:,.0f}" if type(value) in (int, float) else str(value)


@register.filter
def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.2f} s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {rest} s" if minutes else f"{rest} s"
    return f"{minutes // 60} h {minutes % 60} min"


@register.filter
def status_badge(status: str) -> str:
    return format_html('<span class="tr-badge {}">{}</span>', status, status.capitalize())
