"""The record pages of the back office."""

from django.contrib import admin
from unfold.admin import ModelAdmin

from billing import models
from billing.admin import home, uploads, users  # noqa: F401

admin.site.register(
    [
        models.Account,
        models.BillingSettings,
        models.ChangeRequest,
        models.Company,
        models.Contract,
        models.Document,
        models.NumberSeries,
        models.Pricing,
        models.Product,
        models.TaxCode,
        models.Usage,
    ],
    ModelAdmin,
)
