from collections.abc import Iterator
from datetime import date, timedelta
from functools import partial

from django import forms
from django.contrib.postgres.forms import SimpleArrayField
from django.core.mail import EmailMessage
from django.db.models import Exists, OuterRef, Q, QuerySet

from background.context import Context
from background.process import register
from billing.changes.plan import last_day_for_notice
from billing.changes.renewing import renewals
from billing.delivery.letters import Letter
from billing.delivery.mail import compose
from billing.models import Contract, Delivery
from billing.processes.base import ContractProcess, eligible
from billing.processes.sending import SendingProcess, sending_day
from billing.rendering.characters import one_line
from billing.text.languages import translator


@register
class SendRenewalReminders(SendingProcess, ContractProcess):
    """A reminder is due once a contract is within one of the `days` of its end, unless one went since it was."""

    name = "send_renewal_reminders"
    label = "Send Renewal Reminders"
    description = "E-mails an account some days before its contract ends, once for each of those days."
    subject = "contract"
    enabled = False

    class Parameters(forms.Form):
        days = SimpleArrayField(
            forms.IntegerField(min_value=0, max_value=3660),
            max_length=20,
            initial="7,3",
            help_text="How many days before the end to remind, separated by commas.",
        )

    def start(self, ctx: Context) -> QuerySet[Contract]:
        today, due, nearest = sending_day(ctx), Q(), 0
        reminders = Delivery.objects.filter(contract=OuterRef("pk"), end_date=OuterRef("end_date")).done()
        for days in sorted(set(ctx.params["days"])):
            window = (today + timedelta(days=nearest), today + timedelta(days=days))
            due |= Q(~Exists(reminders.filter(days_left__lte=days)), end_date__range=window)
            nearest = days + 1
        # One that was handed to another account has not come to an end.
        handed_on = Exists(renewals().filter(renews=OuterRef("pk"), is_transfer=True))
        return Contract.objects.filter(due, ~handed_on, status=Contract.Status.ACTIVE)

    def letters(self, ctx: Context, keys: list[int]) -> Iterator[Letter]:
        today, found = sending_day(ctx), Contract.objects.select_related("account", "company").in_bulk(keys)
        # A renewal that is still a draft has not been agreed.
        agreed = renewals().filter(renews__in=keys).exclude(status=Contract.Status.DRAFT)
        following = {renewal.renews_id: renewal for renewal in agreed}
        refusal = "Only an active contract gets a reminder, and this one's status is {status}."
        for contract in eligible(ctx, keys, found, "active", otherwise=refusal):
            if not (end := contract.end_date):
                ctx.ineligible(contract.pk, "It has no end date.")
            elif (left := (end - today).days) < 0:
                ctx.ineligible(contract.pk, f"It ended on {end}.")
            elif not (reached := [days for days in ctx.params["days"] if days >= left]):
                ctx.ineligible(contract.pk, f"It ends on {end}, which is too far off for a reminder.")
            else:
                yield Letter(
                    key=contract.pk,
                    account=contract.account,
                    write=partial(_message, contract, end, left, following.get(contract.pk)),
                    count=partial(ctx.add, "reminders", 1),
                    was_meant_by=partial(_is_same_reminder, end, min(reached)),
                    columns={"end_date": end, "days_left": left},
                )

    def why_not_again(self, ctx: Context, sent: str) -> str:
        return f"Its reminder {sent}."


def _is_same_reminder(end: date, days: int, earlier: Delivery) -> bool:
    return earlier.end_date == end and earlier.days_left is not None and earlier.days_left <= days


def _message(contract: Contract, end: date, days_left: int, renewal: Contract | None) -> EmailMessage:
    company, language = contract.company, contract.account.language
    date_text = translator(language).date
    renews, notice_by = bool(contract.renewal_date) and not contract.do_not_renew, last_day_for_notice(contract)
    words = {
        "language": language,
        "contract": one_line(contract.reference),
        "account": one_line(contract.account.name),
        "company": one_line(company.name),
        "company_email": company.email,
        "end_date": date_text(end),
        "days_left": days_left,
        "do_not_renew": contract.do_not_renew,
        "auto_renew": renews and contract.auto_renew,
        "notice_by": date_text(notice_by) if notice_by and renews else "",
        "notice_has_passed": notice_by and notice_by < end - timedelta(days=days_left),
        "renewal": one_line(renewal.reference) if renewal else "",
        "renewal_start_date": date_text(renewal.start_date) if renewal and renewal.start_date else "",
    }
    return compose("mail/renewal_reminder.txt", words, sender_name=company.name, reply_to=company.email)
