"""Events that have not reached their receivers, and will not without a person."""

from collections.abc import Sequence

from django.db.models import Count, Exists, Min, OuterRef, Q, QuerySet
from django.utils import timezone

from billing.attention.base import Entry, Horizon, Kind
from billing.models import Webhook, WebhookDelivery


def _failed() -> QuerySet[WebhookDelivery]:
    return WebhookDelivery.objects.filter(status=WebhookDelivery.Status.FAILED)


def _in_trouble(horizon: Horizon) -> QuerySet[Webhook]:
    has_failed = Exists(_failed().filter(webhook=OuterRef("pk")))
    return Webhook.objects.filter(Q(stopped_at__isnull=False) | has_failed).order_by("id")


def _describe(webhooks: Sequence[Webhook], horizon: Horizon) -> list[Entry]:
    totals = _failed().filter(webhook__in=webhooks).values_list("webhook").annotate(Count("pk"), Min("at"))
    failed, entries = {key: rest for key, *rest in totals}, []
    for webhook in webhooks:
        count, since = failed.get(webhook.pk, (0, None))
        message = f"Events that its receiver never took: {count:,}. Send them again."
        if webhook.stopped_at:
            message = f"It is stopped. {webhook.why_stopped} Resume it, or remove it."
        since = since or webhook.stopped_at
        entries.append(Entry(webhook, str(webhook), since and timezone.localdate(since), message))
    return entries


KINDS = [Kind("webhook_failing", "Webhooks that do not arrive", WebhookDelivery, _in_trouble, _describe)]
