"""Billing's tables. They name a run by its bare id: a foreign key would be checked for every row of a bill run."""

from billing.models.catalogue import Pricing, PricingTier, Product, TaxCode, TaxRate
from billing.models.changes import ChangeLine, ChangeRequest
from billing.models.contracts import Contract, ContractLine, LineVersion, Schedule, Usage
from billing.models.delivery import Delivery
from billing.models.documents import Document, DocumentLine, DocumentTax, LineTax
from billing.models.history import Event
from billing.models.parties import Account, Company, Logo
from billing.models.series import NumberSeries
from billing.models.settings import BillingSettings
from billing.models.uploads import Upload, UploadPiece

__all__ = [
    "Account",
    "BillingSettings",
    "ChangeLine",
    "ChangeRequest",
    "Company",
    "Contract",
    "ContractLine",
    "Delivery",
    "Document",
    "DocumentLine",
    "DocumentTax",
    "Event",
    "LineTax",
    "LineVersion",
    "Logo",
    "NumberSeries",
    "Pricing",
    "PricingTier",
    "Product",
    "Schedule",
    "TaxCode",
    "TaxRate",
    "Upload",
    "UploadPiece",
    "Usage",
]
