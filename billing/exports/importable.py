"""Exports in the columns that `import_data` reads."""

from typing import Any

from django.db import models
from django.db.models import F, Func, Value

from billing.db.sql import as_array, fetch
from billing.exports.base import Export, Out, Rows, number, text, yes_or_no
from billing.imports.importers import IMPORTERS
from billing.models import (
    Account,
    ChangeRequest,
    Company,
    Contract,
    ContractLine,
    ExchangeRate,
    NumberSeries,
    Pricing,
    PricingTier,
    Product,
    TaxCode,
    TaxRate,
    Usage,
)

# A request's own end date is a row with no line. Lines that it adds have no number yet, and name their product.
_CHANGES = """
    SELECT c.reference, l.number, effective_date, change.quantity, change.unit_price, s.reference,
           change.discount_percent, codes, change.end_date, reason, p.reference, r.status, r.id
    FROM billing_changerequest r JOIN billing_contract c ON c.id = r.contract_id,
    LATERAL (SELECT id, line_id, product_id, effective_date, quantity, unit_price, pricing_id, discount_percent,
                    array_to_string(tax_codes, '+') codes, end_date
             FROM billing_changeline WHERE request_id = r.id
             UNION ALL SELECT 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, r.end_date WHERE r.end_date IS NOT NULL
    ) change
    LEFT JOIN billing_contractline l ON l.id = line_id
    LEFT JOIN billing_pricing s ON s.id = change.pricing_id LEFT JOIN billing_product p ON p.id = change.product_id
    WHERE r.id = ANY (%s::bigint[]) ORDER BY r.id, change.id
"""


def _change_rows(request_ids: list[int]) -> Rows:
    return fetch(_CHANGES, as_array(request_ids))


def _columns_of(kind: str, **sources: Any) -> list[Out]:
    """A source of False leaves the column out."""
    formats = {models.DecimalField: number, models.BooleanField: yes_or_no}
    return [
        Out(column.name, sources.get(column.name), formats.get(type(column.field), text))  # type: ignore[arg-type]
        for column in IMPORTERS[kind].columns
        if sources.get(column.name) is not False
    ]


IMPORTABLE = [
    Export(
        name="contract_lines",
        description="Contract lines at their first prices, as a contracts file, by start date",
        model=ContractLine,
        owners={Contract: "contract"},
        dated_by="start_date",
        order=["contract_id", "number"],
        columns=_columns_of(
            "contracts",
            contract="contract__reference",
            account="contract__account__reference",
            currency="contract__currency",
            company="contract__company__reference",
            line="number",
            product="product__reference",
            pricing="pricing__reference",
            tax_code=Func(F("tax_codes"), Value("+"), function="array_to_string", output_field=models.TextField()),
            tax_rate=False,
            billed_to="billed_elsewhere_through",
            do_not_renew="contract__do_not_renew",
            purchase_order="contract__purchase_order",
        ),
    ),
    Export(
        name="usage",
        description="Usage records, by date",
        model=Usage,
        dated_by="date",
        columns=_columns_of("usage", usage_id="reference", contract="line__contract__reference", line="line__number"),
    ),
    Export(
        name="changes",
        description="Change requests, by the day they were made",
        model=ChangeRequest,
        dated_by="created_at__date",
        rows_of=_change_rows,
        columns=[*_columns_of("changes"), *map(Out, ["product", "status", "request"])],
    ),
    Export(
        name="accounts", description="Accounts", model=Account, columns=_columns_of("accounts", account="reference")
    ),
    Export(
        name="companies", description="Companies", model=Company, columns=_columns_of("companies", company="reference")
    ),
    Export(
        name="products", description="Products", model=Product, columns=_columns_of("products", product="reference")
    ),
    Export(
        name="exchange_rates",
        description="Exchange rates, by date",
        model=ExchangeRate,
        dated_by="date",
        order=["date", "currency", "base"],
        columns=_columns_of("exchange_rates"),
    ),
    Export(
        name="series",
        description="Current number series",
        model=NumberSeries,
        only={"retired": False},
        columns=_columns_of("series", company="company__reference", next_number=F("first_number") + F("issued")),
    ),
    Export(
        name="tax_codes",
        description="Tax codes with their rates, by the day a rate is valid from",
        model=TaxRate,
        owners={TaxCode: "tax_code"},
        dated_by="valid_from",
        order=["tax_code__code", "valid_from"],
        columns=_columns_of(
            "tax_codes",
            tax_code="tax_code__code",
            **{name: f"tax_code__{name}" for name in ("name", "exemption_reason", "ledger_account")},
        ),
    ),
    Export(
        name="pricing",
        description="Pricing structures with their tiers",
        model=PricingTier,
        owners={Pricing: "pricing"},
        order=["pricing_id", "up_to"],
        columns=_columns_of(
            "pricing",
            pricing="pricing__reference",
            **{name: f"pricing__{name}" for name in ("currency", "model", "package_size", "free_units")},
        ),
    ),
]
