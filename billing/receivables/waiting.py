"""What waits for a person before money can come in. Each is worked out from the records as they are now."""

from datetime import date, timedelta

from django.db.models import Exists, OuterRef, Q, QuerySet

from billing.models import Collection, Delivery, DirectDebit, OpenItem, Payment
from billing.receivables.debits import to_be_collected

Status = DirectDebit.Status
BANK_ANSWERS_WITHIN = timedelta(days=5)


def unmatched_payments() -> QuerySet[Payment]:
    return Payment.objects.filter(status=Payment.Status.UNMATCHED)


def returned_debits() -> QuerySet[DirectDebit]:
    """Nothing is collected from their accounts until a clerk resumes that."""
    return DirectDebit.objects.filter(stops_collection=True)


def _pending() -> QuerySet[DirectDebit]:
    return DirectDebit.objects.filter(collection=OuterRef("pk"), status=Status.PENDING)


def files_to_fetch() -> QuerySet[Collection]:
    return Collection.objects.filter(Exists(_pending()), fetched_at=None).order_by("date", "pk")


def at_the_bank() -> QuerySet[Collection]:
    """Their files were fetched, and no bank entry has come for some invoice that is still open."""
    return Collection.objects.filter(Exists(_pending().filter(item__open__gt=0))).exclude(fetched_at=None)


def unconfirmed_collections(day: date) -> QuerySet[Collection]:
    return at_the_bank().filter(date__lt=day - BANK_ANSWERS_WITHIN)


def debits_not_collected(day: date) -> QuerySet[OpenItem]:
    """Overdue, and announced as debits. No reminder goes for them, so nothing else would bring the money in.

    Those sent in the last 14 days still wait for their notice period.
    """
    recent = Delivery.objects.filter(document=OuterRef("document"), at__date__gt=day - timedelta(days=14))
    return to_be_collected().filter(~Exists(recent.filter(status=Delivery.Status.SENT)), due_date__lt=day)


def held_items() -> QuerySet[OpenItem]:
    """Disputed invoices, and credit that is kept from being used."""
    return OpenItem.objects.unsettled().filter(held=True)


def charges_to_recover() -> QuerySet[OpenItem]:
    """What a return or a refund took beyond what had been paid. It is on no invoice, so no reminder asks for it."""
    return OpenItem.objects.owed().filter(
        Q(kind=OpenItem.Kind.RETURN) | Q(kind=OpenItem.Kind.REFUND), payment__isnull=False
    )
