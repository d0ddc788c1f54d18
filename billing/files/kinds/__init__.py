"""The kinds of file that can be imported, in the order in which a new installation needs them."""

from billing.files.kinds.base import Kind
from billing.files.kinds.changes import Changes
from billing.files.kinds.contracts import Contracts
from billing.files.kinds.master_data import Accounts, Companies, Products
from billing.files.kinds.pricing import PricingStructures
from billing.files.kinds.tax_codes import TaxCodes
from billing.files.kinds.usage import UsageRecords

KINDS: dict[str, type[Kind]] = {
    kind.name: kind
    for kind in (Companies, TaxCodes, Accounts, Products, PricingStructures, Contracts, UsageRecords, Changes)
}
