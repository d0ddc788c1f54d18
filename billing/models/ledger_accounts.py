import pgtrigger
from django.db import models


class LedgerAccounts(models.Model):
    """The ledger accounts as they stood when some documents were completed. Those are posted to them for good."""

    receivable = models.CharField(max_length=50)
    revenue = models.CharField(max_length=50)
    tax = models.CharField(max_length=50)
    # Of those that have an account of their own.
    products = models.JSONField(help_text="By id.")
    tax_codes = models.JSONField(help_text="By code.")

    class Meta:
        default_permissions = ()
        verbose_name_plural = "ledger accounts"
        triggers = [pgtrigger.Protect(name="never_changed", operation=pgtrigger.Update | pgtrigger.Delete)]

    def __str__(self) -> str:
        return f"Ledger accounts {self.pk}"

    def of_product(self, product_id: int) -> str:
        return self.products.get(str(product_id), self.revenue)

    def of_tax_code(self, code: str) -> str:
        return self.tax_codes.get(code, self.tax)
