"""What a new entry takes from its surroundings: its tax, and its document's purchase order."""

from collections.abc import Iterable, Sequence
from datetime import date

from billing.calc.entries import Entry
from billing.calc.lines import Line
from billing.catalogue.tax_table import TaxTable
from billing.contracts.billed import Histories
from billing.db.contracts import LoadedContract
from billing.db.sql import as_array, fetch_dict
from billing.invoicing.breakdown import originals_of
from billing.invoicing.drafts import DraftDocument


def set_taxes(entries: Iterable[Entry], lines: Iterable[Line], table: TaxTable, day: date) -> None:
    """At the rates of the document's date or the period's last day, whichever is earlier. A reversal has its own."""
    codes = {line.id: line.tax_codes for line in lines}
    for entry in entries:
        if not entry.reverses_id:
            entry.tax_date = min(entry.tax_date, day)
            entry.taxes = table.taxes(codes[entry.line_id], entry.tax_date)


def purchase_order_for(contract: LoadedContract, entries: Sequence[Entry]) -> str:
    if not contract.next_purchase_order_from:
        return contract.purchase_order
    return contract.purchase_order_on(max(entry.start for entry in entries))


def keep_purchase_orders(drafts: Sequence[DraftDocument], histories: Histories) -> None:
    """A draft that only credits names the purchase order of the latest invoice that it credits."""
    credited = [
        (draft, max(original.document_id or 0 for original in originals_of(draft.entries, histories)))
        for draft in drafts
        if all(entry.reverses_id for entry in draft.entries)
    ]
    if credited:
        sql = "SELECT id, purchase_order FROM billing_document WHERE id = ANY (%s::bigint[])"
        orders = fetch_dict(sql, as_array(key for _, key in credited))
        for draft, key in credited:
            draft.purchase_order = orders[key]
