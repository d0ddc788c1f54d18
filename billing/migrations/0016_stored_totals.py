"""Keeps stored documents to the ledger accounts as they stand, and adds up what Home's charts show."""

from collections import defaultdict
from decimal import Decimal
from typing import Any

from django.db import migrations

from billing.calc.figures import monthly_value
from billing.calc.lines import Price
from billing.calc.money import currency_places
from billing.calc.pricing import Structure, Tier, in_order

BILLED = """
    INSERT INTO billing_dailytotal (figure, company_id, currency, day, amount)
    SELECT 'billed', company_id, currency, date, sum(net) FROM billing_document WHERE status = 'complete' GROUP BY 2, 3, 4
"""
# Each price of each recurring line, with its first day and the day after its last.
PRICES = """
    WITH versions AS (
        SELECT id AS line_id, 1 AS number, start_date AS starts, quantity, unit_price, pricing_id, discount_percent
        FROM billing_contractline
        UNION ALL
        SELECT id, 2, discount_until + 1, quantity, unit_price, pricing_id, 0
        FROM billing_contractline WHERE discount_until IS NOT NULL
        UNION ALL
        SELECT line_id, number, effective_date, quantity, unit_price, pricing_id, discount_percent FROM billing_lineversion
    ), spans AS (
        SELECT *, lead(starts) OVER (PARTITION BY line_id ORDER BY starts, number) AS stops FROM versions
    )
    SELECT company_id, currency, COALESCE(NULLIF(charge_term, ''), billing_term),
           GREATEST(starts, l.start_date), LEAST(stops, l.end_date + 1),
           s.quantity, s.unit_price, s.pricing_id, s.discount_percent
    FROM spans s JOIN billing_contractline l ON l.id = line_id JOIN billing_contract c ON c.id = contract_id
    WHERE status <> 'draft' AND billing_type = 'recurring'
      AND GREATEST(starts, l.start_date) < LEAST(stops, l.end_date + 1, 'infinity')
"""


def keep_ledger_accounts(apps: Any, editor: Any) -> None:
    """As the first row, which the documents have been given."""
    if not apps.get_model("billing", "Document").objects.exists():
        return
    settings = apps.get_model("billing", "BillingSettings")
    settings = settings.objects.first() or settings()
    products = apps.get_model("billing", "Product").objects.exclude(revenue_account="")
    codes = apps.get_model("billing", "TaxCode").objects.exclude(ledger_account="")
    apps.get_model("billing", "LedgerAccounts").objects.create(
        receivable=settings.receivable_account,
        revenue=settings.revenue_account,
        tax=settings.tax_account,
        products=dict(products.values_list("id", "revenue_account")),
        tax_codes=dict(codes.values_list("code", "ledger_account")),
    )


def add_up_mrr(apps: Any, editor: Any) -> None:
    structures = {
        each.pk: Structure(
            *(each.pk, each.reference, each.currency, each.model),
            in_order(Tier(tier.up_to, tier.unit_price, tier.flat_fee) for tier in each.tiers.all()),
            *(each.package_size, each.free_units),
        )
        for each in apps.get_model("billing", "Pricing").objects.prefetch_related("tiers")
    }
    changes: dict[Any, Decimal] = defaultdict(Decimal)
    with editor.connection.chunked_cursor() as prices:
        prices.execute(PRICES)
        for company_id, currency, term, starts, stops, quantity, unit_price, pricing_id, discount in prices:
            price = Price(quantity, unit_price, structures.get(pricing_id), discount)
            value = monthly_value(price, term, currency_places(currency))
            changes[company_id, currency, starts] += value
            changes[company_id, currency, stops] -= value
    total = apps.get_model("billing", "DailyTotal")
    total.objects.bulk_create(
        total(figure="mrr", company_id=company_id, currency=currency, day=day, amount=amount)
        for (company_id, currency, day), amount in changes.items()
        if day and amount
    )


def forget_chart_runs(apps: Any, editor: Any) -> None:
    """They were hidden, and held nothing but the charts' figures."""
    names = ["chart_billed", "chart_mrr"]
    runs = apps.get_model("background", "Run").objects.filter(process__in=names)
    runs.update(retry_of=None)
    runs.delete()
    apps.get_model("auth", "Permission").objects.filter(codename__in=[f"run_{name}" for name in names]).delete()


class Migration(migrations.Migration):
    dependencies = [
        ("billing", "0015_ledger_accounts"),
        ("background", "0004_stored_runs"),
        ("auth", "0012_alter_user_first_name_max_length"),
    ]

    operations = [
        migrations.RunPython(keep_ledger_accounts),
        migrations.RunSQL(BILLED),
        migrations.RunPython(add_up_mrr),
        migrations.RunPython(forget_chart_runs),
    ]
