"""Who is due a payment reminder, and for what."""

from collections.abc import Collection, Iterable, Sequence
from datetime import date, datetime, timedelta

from django.db.models import BigIntegerField, Exists, Func, IntegerField, Max, OuterRef, Q, QuerySet, TextField
from django.db.models.functions import Cast
from django.utils import timezone

from background.actors import ActorKind
from background.keys import batched
from billing.models import BankStatement, Delivery, Event, OpenItem, Payment
from billing.models.parties import SendAs
from billing.receivables.debits import to_be_collected
from billing.receivables.payments import load_payments
from billing.receivables.suggestions import likely_payers, suggest

BANK_DATA_LASTS = timedelta(days=7)


def behind_with_the_bank(day: date, company_ids: Iterable[int]) -> dict[int, date | None]:
    """Those of the companies that cannot tell who has paid by `day`, with the date of their newest bank data."""
    latest = max(day, timezone.localdate()) + timedelta(days=1)  # A date beyond it is a slip, and says nothing.
    of_statements = dict(
        BankStatement.objects.filter(last_day__lte=latest).values_list("company").annotate(Max("last_day"))
    )
    behind = {}
    typed_in = Event.objects.filter(subject="payment", record_id=None, contract=None, action="recorded", run_id=None)
    typed_in = typed_in.filter(actor_kind=ActorKind.USER)
    typed_ids = typed_in.values(key=Func("record_ids", function="unnest", output_field=BigIntegerField()))
    for key in company_ids:
        payments = Payment.objects.filter(Q(company=key) | Q(company=None), date__lte=latest).order_by("-date")
        if newest := of_statements.get(key):  # Then a cheque that a clerk enters says nothing of the bank.
            payments = payments.exclude(pk__in=typed_ids)
        if not newest or newest < day - BANK_DATA_LASTS:
            newest = max(filter(None, [newest, payments.values_list("date", flat=True).first()]), default=None)
        if not newest or newest < day - BANK_DATA_LASTS:
            behind[key] = newest
    return behind


def to_remind_of(day: date) -> QuerySet[OpenItem]:
    """The overdue invoices that their customer has, does not dispute, and is to pay by transfer."""
    sent = Delivery.objects.filter(document=OuterRef("document")).exclude(status=Delivery.Status.FAILED)
    overdue = OpenItem.objects.owed().filter(kind=OpenItem.Kind.INVOICE, due_date__lt=day, held=False)
    # Until Use Credit has run, what is open is more than what is owed.
    overdue = overdue.filter(~Exists(OpenItem.objects.filter(open__lt=0, held=False).of_the_same_book()))
    return (
        overdue.filter(
            ~Q(origin=OpenItem.Origin.HERE) | Exists(sent), ~Exists(to_be_collected().filter(pk=OuterRef("pk")))
        )
        .not_in_collection()
        .exclude(account__send_as=SendAs.NONE)
    )


def newly_at_a_level(day: date, levels: Iterable[int]) -> QuerySet[OpenItem]:
    days_then = Func(
        "overdue", Cast(OuterRef("pk"), TextField()), function="jsonb_extract_path_text", output_field=TextField()
    )
    letters = Delivery.objects.filter(account=OuterRef("account")).done().alias(then=Cast(days_then, IntegerField()))
    due = Q()
    for level in levels:
        due |= Q(~Exists(letters.filter(then__gte=level)), due_date__lte=day - timedelta(level))
    return to_remind_of(day).filter(due)


def level_of(days_overdue: int, levels: Sequence[int]) -> int:
    """The highest that has been reached, or 0."""
    return max((level for level in levels if level <= days_overdue), default=0)


def told(account_ids: Collection[int]) -> dict[str, int]:
    """By item, the most days overdue at which a reminder that needs no further attempt has listed it."""
    days: dict[str, int] = {}
    letters = Delivery.objects.filter(account__in=account_ids, overdue__isnull=False).done()
    for listed in letters.values_list("overdue", flat=True):
        days |= {key: max(count, days.get(key, 0)) for key, count in (listed or {}).items()}
    return days


def may_have_paid(recorded_since: datetime | None = None) -> set[int]:
    """The accounts that a waiting payment looks like."""
    waiting = Payment.objects.filter(status=Payment.Status.UNMATCHED, amount__gt=0)
    if recorded_since:
        waiting = waiting.filter(recorded_at__gte=recorded_since)
    accounts: set[int] = set()
    for ids in batched(list(waiting.values_list("pk", flat=True)), 500):
        for suggestions in suggest(load_payments(ids)).values():
            accounts |= likely_payers(suggestions)
    return accounts
