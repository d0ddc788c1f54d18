"""Mail about an account as a whole: payment reminders, and statements of account."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from functools import partial

from django import forms
from django.contrib.postgres.forms import SimpleArrayField
from django.core.mail import EmailMessage
from django.db.models import QuerySet

from background.context import Context
from background.process import register
from billing.delivery.letters import Letter
from billing.delivery.mail import compose
from billing.models import Account, Company, Delivery, OpenItem
from billing.models.parties import SendAs
from billing.processes.base import eligible
from billing.processes.receivables import AccountProcess, add_money, asked_at
from billing.processes.sending import SendingProcess, sending_day
from billing.receivables import reminders
from billing.receivables.account_statements import DAYS_SHOWN
from billing.receivables.balances import open_as_of
from billing.receivables.letters import Statement, load_statements, reminder_wording

_MAY_HAVE_PAID = "A waiting payment looks like this account's. Decide on it first."


@register
class SendPaymentReminders(SendingProcess, AccountProcess):
    name = "send_payment_reminders"
    label = "Send Payment Reminders"
    description = "E-mails an account all that it has overdue, each time one of its invoices reaches a level."
    subject = "account"
    enabled = False

    class Parameters(forms.Form):
        days = SimpleArrayField(
            forms.IntegerField(min_value=1, max_value=3660),
            max_length=20,
            initial="7,21,35",
            help_text="The levels, in days overdue, separated by commas.",
        )

    def start(self, ctx: Context) -> QuerySet[Account]:
        day = sending_day(ctx)
        behind = reminders.behind_with_the_bank(day, Company.objects.values_list("pk", flat=True))
        due = reminders.newly_at_a_level(day, ctx.params["days"])
        for company in Company.objects.filter(pk__in=behind):
            if due.filter(company=company).exists():
                newest = f"is of {behind[company.pk]}" if behind[company.pk] else "has yet to be imported"
                ctx.warn(None, f"No reminders go for {company.reference}, whose newest bank data {newest}.")
        accounts = Account.objects.filter(pk__in=due.exclude(company__in=behind).values("account"))
        if accounts.exists() and (
            held := list(accounts.filter(pk__in=reminders.may_have_paid()).values_list("pk", "reference"))
        ):
            ctx.note(f"Left out, as a waiting payment looks like theirs: {', '.join(name for _, name in held[:50])}.")
            accounts = accounts.exclude(pk__in=[key for key, _ in held])
        return accounts

    def letters(self, ctx: Context, keys: list[int]) -> Iterator[Letter]:
        day, levels = sending_day(ctx), sorted(set(ctx.params["days"]))
        # `start` has looked at the earlier payments, unless the accounts were named.
        may_have_paid = reminders.may_have_paid(None if ctx.named else asked_at(ctx))
        overdue, told = defaultdict(list), reminders.told(keys)
        for item in reminders.to_remind_of(day).filter(account__in=keys).select_related("company"):
            overdue[item.account_id].append(item)
        behind = reminders.behind_with_the_bank(day, {item.company_id for items in overdue.values() for item in items})
        for account in eligible(ctx, keys, Account.objects.in_bulk(keys), otherwise=""):
            items = [item for item in overdue[account.pk] if item.company_id not in behind]
            days = {str(item.pk): (day - item.due_date).days for item in items}
            reached = {key: level for key, count in days.items() if (level := reminders.level_of(count, levels))}
            if overdue[account.pk] and not items:
                ctx.ineligible(account.pk, "The newest bank data is over a week old, so it may have paid.")
            elif not reached:
                ctx.ineligible(account.pk, "It has no invoice that is due a reminder.")
            elif account.pk in may_have_paid:
                ctx.ineligible(account.pk, _MAY_HAVE_PAID)
            else:
                fresh = {key: level for key, level in reached.items() if told.get(key, 0) < level}
                yield Letter(
                    key=account.pk,
                    account=account,
                    write=partial(_reminder, account, items, day, levels.index(max(reached.values())) + 1, len(levels)),
                    count=partial(_count_reminder, ctx, items),
                    was_meant_by=partial(_is_reminder_of, fresh),
                    columns={"overdue": days},
                )

    def why_not_again(self, ctx: Context, sent: str) -> str:
        return f"Its reminder {sent}."


def _is_reminder_of(levels: dict[str, int], earlier: Delivery) -> bool:
    return earlier.overdue is not None and all(earlier.overdue.get(key, 0) >= level for key, level in levels.items())


def _reminder(account: Account, items: Sequence[OpenItem], day: date, step: int, steps: int) -> EmailMessage:
    company = min((item.company for item in items), key=lambda company: company.pk)
    words = reminder_wording(account, items, day, step=step, steps=steps)
    return compose("mail/payment_reminder.txt", words, sender_name=company.name, reply_to=company.email)


def _count_reminder(ctx: Context, items: Sequence[OpenItem]) -> None:
    ctx.add("reminders", 1)
    add_money(ctx, "overdue", ((item.currency, item.open) for item in items))


@register
class SendStatements(SendingProcess, AccountProcess):
    name = "send_statements"
    label = "Send Statements of Account"
    description = "E-mails accounts a PDF of what is open on the date, and of the movements that led to it."
    subject = "account"
    needs_selection = True
    runs_ahead = False

    class Parameters(forms.Form):
        days = forms.IntegerField(
            initial=DAYS_SHOWN, min_value=0, max_value=3660, help_text="How many days of movements to show."
        )
        again = forms.BooleanField(
            initial=False, required=False, help_text="Also to accounts that have been sent one for this date."
        )

    def start(self, ctx: Context) -> QuerySet[Account]:
        return Account.objects.filter(pk__in=open_as_of(ctx.date).values("account")).exclude(send_as=SendAs.NONE)

    def letters(self, ctx: Context, keys: list[int]) -> Iterator[Letter]:
        statements, since = load_statements(keys, ctx.date, ctx.params["days"]), asked_at(ctx)

        def is_this_one(earlier: Delivery) -> bool:
            return earlier.end_date == ctx.date and (not ctx.params["again"] or earlier.at >= since)

        for account in eligible(ctx, keys, Account.objects.in_bulk(keys), otherwise=""):
            if account.send_as == SendAs.NONE:
                ctx.ineligible(account.pk, "This account is sent nothing. Download its statement instead.")
            elif not statements[account.pk].parts:
                ctx.ineligible(account.pk, "Nothing is open, and nothing has moved in that time.")
            else:
                write, count = partial(_statement, statements[account.pk]), partial(ctx.add, "statements", 1)
                columns = {"end_date": ctx.date}
                yield Letter(
                    key=account.pk, account=account, write=write, count=count, was_meant_by=is_this_one, columns=columns
                )

    def why_not_again(self, ctx: Context, sent: str) -> str:
        return f"Its statement {sent}. To send it once more, set “again”."


def _statement(statement: Statement) -> EmailMessage:
    seller = statement.parts[0][0]
    message = compose("mail/statement.txt", statement.wording(), sender_name=seller.name, reply_to=seller.email)
    message.attach(statement.file_name, statement.pdf(), "application/pdf")
    return message
