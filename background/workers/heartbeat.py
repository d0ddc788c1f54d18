"""Which clusters are alive. Times are the database's, so machines need not agree on the clock."""

import datetime
import os
import socket
import uuid

from django.db.models import IntegerField, QuerySet, Sum
from django.db.models.expressions import RawSQL
from django.db.models.functions import Now

from background.models import Cluster

SILENCE = datetime.timedelta(seconds=10)


def beat(cluster_id: uuid.UUID, *, workers: int) -> None:
    pulse = {"seen_at": Now(), "backend_pid": RawSQL("pg_backend_pid()", [], output_field=IntegerField())}
    if not Cluster.objects.filter(pk=cluster_id).update(**pulse):
        Cluster.objects.filter(seen_at__lt=Now() - SILENCE).delete()
        Cluster.objects.create(pk=cluster_id, host=socket.gethostname(), pid=os.getpid(), workers=workers, **pulse)


def live_clusters() -> QuerySet[Cluster]:
    """A killed supervisor drops out at once, with its session; a frozen or cut-off one, after a silence."""
    sessions = RawSQL("SELECT pid FROM pg_stat_activity WHERE datname = current_database()", [])
    return Cluster.objects.filter(seen_at__gte=Now() - SILENCE, backend_pid__in=sessions)


def workers_alive() -> bool:
    return live_clusters().exists()


def worker_count() -> int:
    return live_clusters().aggregate(workers=Sum("workers"))["workers"] or 0
