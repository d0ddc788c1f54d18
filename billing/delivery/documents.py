"""Which documents are mailed."""

from datetime import date, datetime, time, timedelta

from django.db.models import Exists, Q, QuerySet
from django.utils import timezone

from billing.models import BillingSettings, Delivery, Document
from billing.models.parties import SendAs

# Of documents: those that Send Documents leaves alone, and that nobody need wait for.
NEVER_MAILED = Q(total=0) | Q(account__send_as=SendAs.NONE)
ROUTINE_SENDS_FOR = timedelta(days=14)


def why_never_mailed(document: Document) -> str:
    if not document.total:
        return "It is for nothing, so it is not mailed."
    if document.account.send_as == SendAs.NONE:
        return f"The account {document.account.reference} is not sent its documents."
    return ""


def unsent(attempts: QuerySet[Delivery]) -> QuerySet[Document]:
    """The complete documents that are to be mailed, and have none of these attempts."""
    complete = Document.objects.filter(status=Document.Status.COMPLETE).exclude(NEVER_MAILED)
    return complete.filter(~Exists(attempts))


def completed_since(day: date) -> Q:
    return Q(closed_at__gte=timezone.make_aware(datetime.combine(day, time())))


def outside_the_archive() -> Q:
    until = BillingSettings.current().archive_until
    return Q(closed_at__gt=until) if until else Q()


def left_to_a_routine() -> Q:
    """A routine never mails the archive, nor what has lain so long that a person should decide."""
    return outside_the_archive() & completed_since(timezone.localdate() - ROUTINE_SENDS_FOR)
