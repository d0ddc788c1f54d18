"""What closing a month stores. Deleting a month, which is how it is reopened, takes all that belongs to it."""

from typing import Any

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q

from billing.calc.months import month_name
from billing.calc.mrr import Move
from billing.models import closing_guards as guards
from billing.models.catalogue import Product
from billing.models.contracts import Contract
from billing.models.fields import PERCENT, REFERENCE, UNCHECKED
from billing.models.parties import Account, Company
from billing.models.summaries import TOTAL

MOVES = [(move.value, move.capitalize()) for move in Move]


def unchecked(model: Any, on_delete: Any = models.DO_NOTHING) -> Any:
    return models.ForeignKey(model, on_delete, related_name="+", **UNCHECKED)


class ClosedMonthQuerySet(models.QuerySet["ClosedMonth"]):
    def closed(self) -> "ClosedMonthQuerySet":
        return self.exclude(closed_at=None)

    def latest_of_each(self) -> dict[int, "ClosedMonth"]:
        """By company id."""
        months = self.order_by("company_id", "-last_day").distinct("company_id").defer("rates")
        return {month.company_id: month for month in months}


class ClosedMonth(models.Model):
    """A company's books are closed through its latest. One that is being closed counts while its run is at work."""

    company = models.ForeignKey(Company, models.PROTECT, related_name="closed_months", db_index=False)
    last_day = models.DateField()
    run_id = models.UUIDField(null=True)
    closed_at = models.DateTimeField(null=True)
    closed_by = models.CharField(max_length=150, blank=True)
    # As they were then, so that no later edit changes a report.
    company_reference = models.CharField(**REFERENCE)
    company_currency = models.CharField(max_length=3, blank=True)
    rates = models.JSONField(default=dict, help_text="For documents that froze none, by currencies and day.")

    objects = ClosedMonthQuerySet.as_manager()

    class Meta:
        default_permissions = ("view",)
        permissions = [("reopen_closedmonth", "Can reopen the latest closed month")]
        constraints = [models.UniqueConstraint(fields=["company", "last_day"], name="month_closed_once")]
        triggers = [guards.only_the_latest_reopens()]

    def __str__(self) -> str:
        return f"{month_name(self.last_day)} of {self.company_reference}"


class OfMonth(models.Model):
    month = unchecked(ClosedMonth, models.CASCADE)
    currency = models.CharField(max_length=3)

    class Meta:
        abstract = True
        default_permissions = ()
        triggers = guards.part_of_a_closed_month()

    def __str__(self) -> str:
        return f"{self._meta.verbose_name} of {self.month}"


class Revenue(OfMonth):
    billed = models.DecimalField(**TOTAL, help_text="By the month's documents.")
    brought_in = models.DecimalField(**TOTAL, help_text="Billed elsewhere, and still to be earned.")
    recognised = models.DecimalField(**TOTAL)
    to_earn = ArrayField(models.DecimalField(**TOTAL), help_text="Of what is deferred, in each month that follows.")

    class Meta(OfMonth.Meta):
        abstract = True


class ContractRevenue(Revenue):
    """A contract has one for each closed month until it has ended and its balance is settled."""

    pk = models.CompositePrimaryKey("month_id", "currency", "contract_id")
    contract = unchecked(Contract)
    balance = models.DecimalField(**TOTAL, help_text="Billed less earned.")
    mrr = models.DecimalField("MRR", **TOTAL)
    goes_on = models.BooleanField()
    standings = models.JSONField(help_text="Of its lines, as calc.recognition.Standing has them.")

    class Meta(Revenue.Meta):
        indexes = [
            models.Index(fields=["contract", "month"], name="revenue_of_contract"),
            # For the figures that few contracts may have.
            models.Index(fields=["month", "currency", "balance"], condition=~Q(balance=0), name="revenue_balance"),
            models.Index(fields=["month", "currency"], condition=~Q(brought_in=0), name="revenue_brought_in"),
        ]


class RevenueTotal(Revenue):
    pk = models.CompositePrimaryKey("month_id", "currency")
    deferred = models.DecimalField(**TOTAL)
    accrued = models.DecimalField(**TOTAL)


class PostingKind(models.TextChoices):
    OPENING = "opening"
    DEFERRED = "deferred"
    ACCRUED = "accrued"


class ClosingPosting(OfMonth):
    """Moves a balance of one product. A negative amount changes sides."""

    Kind = PostingKind

    pk = models.CompositePrimaryKey("month_id", "currency", "product_id", "kind")
    product = unchecked(Product)
    product_reference = models.CharField(**REFERENCE)
    kind = models.CharField(max_length=10, choices=Kind)
    debit_account = models.CharField(max_length=50)
    credit_account = models.CharField(max_length=50)
    amount = models.DecimalField(**TOTAL)


class VatTotal(OfMonth):
    """The month's VAT report without its buyers, for a page that has no time to read the documents."""

    country = models.CharField(max_length=2, blank=True)
    code = models.CharField(**REFERENCE)
    rate = models.DecimalField(**PERCENT)
    category = models.CharField(max_length=2)
    lacking = models.CharField(max_length=20, blank=True, help_text="The currency and day that have no exchange rate.")
    taxable = models.DecimalField(**TOTAL)
    tax = models.DecimalField(**TOTAL)

    class Meta(OfMonth.Meta):
        indexes = [models.Index(fields=["month"], name="vat_of_month")]


class MrrChange(OfMonth):
    """How a contract's MRR moved in a month. A company's first close stores all earlier months with its own."""

    pk = models.CompositePrimaryKey("month_id", "contract_id", "last_day")
    contract = unchecked(Contract)
    account = unchecked(Account)
    last_day = models.DateField()
    amount = models.DecimalField(**TOTAL)

    class Meta(OfMonth.Meta):
        indexes = [models.Index(fields=["account"], name="mrr_of_account")]


class MrrFigure(models.Model):
    """Worked out from the changes that all companies have stored, and again whenever one closes or reopens a month."""

    last_day = models.DateField()
    currency = models.CharField(max_length=3)
    kind = models.CharField(max_length=12, choices=MOVES)

    class Meta:
        abstract = True
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.kind.capitalize()} in {month_name(self.last_day)}"


class MrrMovement(MrrFigure):
    pk = models.CompositePrimaryKey("last_day", "currency", "kind", "account_id")
    account = unchecked(Account)
    before = models.DecimalField(**TOTAL)
    after = models.DecimalField(**TOTAL)


class MrrTotal(MrrFigure):
    pk = models.CompositePrimaryKey("last_day", "currency", "kind")
    amount = models.DecimalField(**TOTAL)


class LateFact(models.Model):
    """Something changed what a contract earns in time that was closed, so the next close values it from its start."""

    pk = models.CompositePrimaryKey("closed_through", "contract_id")
    closed_through = models.DateField()
    contract = unchecked(Contract)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Late fact after {self.closed_through}"
