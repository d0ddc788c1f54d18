from typing import Self

from django.db import models


class BillingSettings(models.Model):
    """One row, for the whole installation."""

    id = models.SmallIntegerField(primary_key=True, default=1, editable=False)
    changes_need_approval = models.BooleanField(
        default=False, help_text="A change request is applied only after a second user has approved it."
    )
    receivable_account = models.CharField(max_length=50, default="Receivables")
    revenue_account = models.CharField(
        max_length=50, default="Revenue", help_text="For products without a ledger account of their own."
    )
    tax_account = models.CharField(
        max_length=50, default="Tax", help_text="For tax codes without a ledger account of their own."
    )

    class Meta:
        verbose_name = verbose_name_plural = "billing settings"
        constraints = [models.CheckConstraint(condition=models.Q(id=1), name="billing_settings_one_row")]

    def __str__(self) -> str:
        return "Billing settings"

    @classmethod
    def current(cls) -> Self:
        return cls.objects.first() or cls()
