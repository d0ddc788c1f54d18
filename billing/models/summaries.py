from typing import Any

from django.db import models

from billing.models.fields import UNCHECKED
from billing.models.parties import Company

TOTAL: dict[str, Any] = {"max_digits": 32, "decimal_places": 3}


class Figure(models.TextChoices):
    BILLED = "billed"
    MRR = "mrr", "MRR"


class DailyTotal(models.Model):
    """These add up to what complete documents bill on a day, and to how MRR changes on it.

    So a chart never reads documents or contracts. A day may have several rows, so that runs do not wait for each other.
    """

    Figure = Figure

    figure = models.CharField(max_length=10, choices=Figure)
    company = models.ForeignKey(Company, models.CASCADE, related_name="+", **UNCHECKED)
    currency = models.CharField(max_length=3)
    day = models.DateField()
    amount = models.DecimalField(**TOTAL)

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["day"], name="daily_total_day")]

    def __str__(self) -> str:
        return f"{self.amount} {self.currency} on {self.day}"
