"""A document is posted to the ledger accounts that stand when it is completed."""

from collections.abc import Collection

from billing.db.sql import as_array, fetch_dict
from billing.models import BillingSettings, LedgerAccounts, TaxCode

# Up to this many products' own accounts are all kept, which spares a bill run reading its lines again.
FEW_PRODUCTS = 500

_OWN_ACCOUNTS = "SELECT id::text, revenue_account FROM billing_product WHERE revenue_account <> ''"
_ON_DOCUMENTS = """
    id IN (SELECT product_id FROM billing_documentline JOIN billing_contractline l ON l.id = line_id
           WHERE document_id = ANY (%s::bigint[]))
"""


def ledger_accounts_for(document_ids: Collection[int]) -> int:
    """The id of today's accounts. Documents share a row for as long as those stay the same."""
    products = fetch_dict(f"{_OWN_ACCOUNTS} LIMIT %s", FEW_PRODUCTS + 1)
    if len(products) > FEW_PRODUCTS:
        products = fetch_dict(f"{_OWN_ACCOUNTS} AND {_ON_DOCUMENTS}", as_array(document_ids))
    settings = BillingSettings.current()
    accounts = {
        "receivable": settings.receivable_account,
        "revenue": settings.revenue_account,
        "tax": settings.tax_account,
        "products": products,
        "tax_codes": dict(TaxCode.objects.exclude(ledger_account="").values_list("code", "ledger_account")),
    }
    latest = LedgerAccounts.objects.last()
    if latest and all(getattr(latest, name) == value for name, value in accounts.items()):
        return latest.pk
    return LedgerAccounts.objects.create(**accounts).pk
