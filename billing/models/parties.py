from django.contrib.postgres.indexes import GinIndex
from django.contrib.postgres.search import SearchVector
from django.db import models
from django.db.models.functions import Collate, Upper

from billing.models.fields import REFERENCE, validate_country, validate_payment_terms

# What accounts are searched by. A query must spell these exactly as their indexes do.
NAME_IN_CAPITALS = Collate(Upper("name"), "C")
WORDS = SearchVector("name", "email", config="simple")


class Party(models.Model):
    reference = models.CharField(**REFERENCE, help_text="Your own short name or number for it, as used in files.")
    name = models.CharField(max_length=200)
    address = models.TextField(max_length=500, blank=True)
    postcode = models.CharField(max_length=20, blank=True)
    city = models.CharField(max_length=100, blank=True)
    country = models.CharField(max_length=2, blank=True, validators=[validate_country], help_text="Such as DE or US.")
    tax_id = models.CharField("tax ID", max_length=40, blank=True)
    email = models.EmailField("e-mail", blank=True)

    # What a document copies from each party when it is completed.
    FROZEN: tuple[str, ...] = ("reference", "name", "address", "postcode", "city", "country", "tax_id", "email")

    class Meta:
        abstract = True
        constraints = [
            models.UniqueConstraint(fields=["reference"], name="%(class)s_reference_unique"),
            models.CheckConstraint(condition=~models.Q(reference="") & ~models.Q(name=""), name="%(class)s_is_named"),
        ]

    def __str__(self) -> str:
        return self.name


class Logo(models.Model):
    """Never changed: a new logo is a new row, so that complete documents keep the one they were issued with."""

    image = models.BinaryField()
    format = models.CharField(max_length=3, choices=[("png", "PNG"), ("svg", "SVG")])

    def __str__(self) -> str:
        return f"Logo {self.pk}"


class Company(Party):
    """A seller."""

    iban = models.CharField("IBAN", max_length=42, blank=True)
    bic = models.CharField("BIC", max_length=11, blank=True)
    registration = models.CharField(max_length=100, blank=True, help_text="Its number in the trade register.")
    footer = models.TextField(max_length=500, blank=True, help_text="Printed at the foot of every document.")
    logo = models.ForeignKey(Logo, models.PROTECT, null=True, blank=True, related_name="+")

    FROZEN = (*Party.FROZEN, "iban", "bic", "registration", "footer", "logo_id")

    class Meta(Party.Meta):
        verbose_name_plural = "companies"


class Account(Party):
    """A buyer."""

    payment_terms = models.CharField(max_length=20, default="+30d", validators=[validate_payment_terms])
    consolidate = models.BooleanField(
        default=False, help_text="One invoice for all its contracts with a company in a currency."
    )

    class Meta(Party.Meta):
        indexes = [
            models.Index(NAME_IN_CAPITALS, name="account_name"),
            GinIndex(WORDS, name="account_words"),
            models.Index(fields=["id"], condition=models.Q(consolidate=True), name="account_consolidates"),
        ]
