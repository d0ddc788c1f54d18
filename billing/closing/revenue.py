"""A closed month's revenue as a whole: its totals, and what it posts."""

from collections import defaultdict
from decimal import Decimal

from django.db.models import Sum

from billing.calc.money import ZERO
from billing.calc.recognition import MONTHS_AHEAD
from billing.db.sql import execute, fetch
from billing.models import BillingSettings, Product
from billing.models.closing import ClosedMonth, ClosingPosting, RevenueTotal

Kind = ClosingPosting.Kind

_TO_EARN = ", ".join(f"COALESCE(sum(to_earn[{later}]), 0)" for later in range(1, MONTHS_AHEAD + 1))
_ADD_UP = f"""
    INSERT INTO billing_revenuetotal (month_id, currency, billed, brought_in, recognised, deferred, accrued, to_earn)
    SELECT month_id, currency, sum(billed), sum(brought_in), sum(recognised),
           sum(GREATEST(balance, 0)), sum(GREATEST(-balance, 0)), ARRAY[{_TO_EARN}]
    FROM billing_contractrevenue WHERE month_id = %s GROUP BY 1, 2
"""
# The contract as a whole decides on which side its lines' balances stand.
_BY_PRODUCT = """
    SELECT currency, (line -> 1)::bigint, sum((line -> 3)::numeric),
           COALESCE(sum((line -> 2)::numeric) FILTER (WHERE balance >= 0), 0),
           COALESCE(-sum((line -> 2)::numeric) FILTER (WHERE balance < 0), 0)
    FROM billing_contractrevenue, jsonb_array_elements(standings) line
    WHERE month_id = %s AND (line -> 2 <> '0' OR line -> 3 <> '0') GROUP BY 1, 2
"""


def add_up(month: ClosedMonth) -> list[RevenueTotal]:
    execute(_ADD_UP, month.pk)
    return list(RevenueTotal.objects.filter(month=month))


def post(month: ClosedMonth) -> None:
    """Each product's balances, less what earlier closes posted."""
    amounts: dict[tuple[str, int, str], Decimal] = defaultdict(Decimal)
    for currency, product_id, brought_in, deferred, accrued in fetch(_BY_PRODUCT, month.pk):
        amounts[currency, product_id, Kind.OPENING] = brought_in
        amounts[currency, product_id, Kind.DEFERRED] = deferred - brought_in
        amounts[currency, product_id, Kind.ACCRUED] = accrued
    earlier = ClosingPosting.objects.filter(month__company=month.company_id).values_list("currency", "product", "kind")
    for currency, product_id, kind, posted in earlier.annotate(posted=Sum("amount", default=ZERO)):
        amounts[currency, product_id, Kind.ACCRUED if kind == Kind.ACCRUED else Kind.DEFERRED] -= posted
    settings, products = BillingSettings.current(), Product.objects.in_bulk({key for _, key, _ in amounts})
    ClosingPosting.objects.bulk_create(
        ClosingPosting(
            month=month,
            currency=currency,
            product_id=key,
            product_reference=products[key].reference,
            kind=kind,
            amount=amount,
            **_accounts(kind, products[key], settings),
        )
        for (currency, key, kind), amount in amounts.items()
        if amount
    )


def _accounts(kind: str, product: Product, settings: BillingSettings) -> dict[str, str]:
    revenue = product.revenue_account or settings.revenue_account
    debit, credit = {
        Kind.OPENING.value: (settings.opening_account, settings.deferred_account),
        Kind.DEFERRED.value: (revenue, settings.deferred_account),
        Kind.ACCRUED.value: (settings.accrued_account, revenue),
    }[kind]
    return {"debit_account": debit, "credit_account": credit}
