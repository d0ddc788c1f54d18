import datetime

import django.contrib.postgres.fields
import django.contrib.postgres.indexes
import django.contrib.postgres.search
import django.core.validators
import django.db.models.deletion
import django.db.models.expressions
import django.db.models.functions.comparison
import django.db.models.functions.datetime
import django.db.models.functions.text
import pgtrigger.compiler
import pgtrigger.migrations
from django.db import migrations, models

import billing.models.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Company",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "reference",
                    models.CharField(
                        db_collation="C",
                        help_text="Your own short name or number for it, as used in files.",
                        max_length=100,
                    ),
                ),
                ("name", models.CharField(max_length=200)),
                ("address", models.TextField(blank=True, max_length=500)),
                ("postcode", models.CharField(blank=True, max_length=20)),
                ("city", models.CharField(blank=True, max_length=100)),
                (
                    "country",
                    models.CharField(
                        blank=True,
                        help_text="Such as DE or US.",
                        max_length=2,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^[A-Z]{2}\\Z", "Use a two-letter country code such as DE or US."
                            )
                        ],
                    ),
                ),
                ("tax_id", models.CharField(blank=True, max_length=40, verbose_name="tax ID")),
                ("email", models.EmailField(blank=True, max_length=254, verbose_name="e-mail")),
                ("iban", models.CharField(blank=True, max_length=42, verbose_name="IBAN")),
                ("bic", models.CharField(blank=True, max_length=11, verbose_name="BIC")),
                (
                    "registration",
                    models.CharField(blank=True, help_text="Its number in the trade register.", max_length=100),
                ),
                (
                    "footer",
                    models.TextField(blank=True, help_text="Printed at the foot of every document.", max_length=500),
                ),
            ],
            options={
                "verbose_name_plural": "companies",
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Logo",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("image", models.BinaryField()),
                ("format", models.CharField(choices=[("png", "PNG"), ("svg", "SVG")], max_length=3)),
            ],
        ),
        migrations.CreateModel(
            name="TaxRate",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "valid_from",
                    models.DateField(
                        validators=[
                            django.core.validators.MinValueValidator(datetime.date(1900, 1, 1)),
                            django.core.validators.MaxValueValidator(datetime.date(2199, 12, 31)),
                        ]
                    ),
                ),
                (
                    "rate",
                    models.DecimalField(
                        decimal_places=6,
                        max_digits=9,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(100),
                        ],
                        verbose_name="rate (%)",
                    ),
                ),
                (
                    "category",
                    models.CharField(
                        choices=[
                            ("S", "Standard or reduced rate"),
                            ("Z", "Zero rated"),
                            ("E", "Exempt"),
                            ("AE", "Reverse charge"),
                            ("K", "Intra-community supply"),
                            ("G", "Export outside the EU"),
                            ("O", "Outside the scope of tax"),
                            ("L", "Canary Islands tax"),
                            ("M", "Ceuta and Melilla tax"),
                        ],
                        default="S",
                        max_length=2,
                    ),
                ),
            ],
            options={
                "ordering": ["valid_from"],
            },
        ),
        migrations.CreateModel(
            name="Upload",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(max_length=20)),
                ("file_name", models.CharField(max_length=255, verbose_name="file")),
                ("size", models.BigIntegerField()),
                ("options", models.JSONField(default=dict)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("checking", "Checking"),
                            ("checked", "Ready to import"),
                            ("importing", "Importing"),
                            ("imported", "Imported"),
                            ("refused", "Refused"),
                            ("stopped", "Stopped"),
                            ("discarded", "Discarded"),
                        ],
                        default="checking",
                        max_length=10,
                    ),
                ),
                ("uploaded_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("uploaded_by", models.CharField(max_length=150)),
                ("imported_by", models.CharField(blank=True, max_length=150)),
                ("run_id", models.UUIDField(null=True)),
                ("rows_done", models.BigIntegerField(default=0)),
                ("rows_in_all", models.BigIntegerField(help_text="Empty while the file is being read.", null=True)),
                ("summary", models.JSONField(default=list)),
                ("faults", models.JSONField(default=list, help_text="A list of [row, column, message].")),
            ],
            options={
                "verbose_name": "import",
                "ordering": ["-id"],
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="UploadPiece",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "upload_id", "position", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                (
                    "upload",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="pieces",
                        to="billing.upload",
                    ),
                ),
                ("position", models.PositiveIntegerField()),
                ("content", models.BinaryField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Usage",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("reference", models.CharField(db_collation="C", max_length=100, verbose_name="usage ID")),
                (
                    "date",
                    models.DateField(
                        validators=[
                            django.core.validators.MinValueValidator(datetime.date(1900, 1, 1)),
                            django.core.validators.MaxValueValidator(datetime.date(2199, 12, 31)),
                        ]
                    ),
                ),
                ("quantity", models.DecimalField(decimal_places=9, max_digits=24)),
            ],
            options={
                "verbose_name": "usage record",
            },
        ),
        migrations.CreateModel(
            name="Account",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "reference",
                    models.CharField(
                        db_collation="C",
                        help_text="Your own short name or number for it, as used in files.",
                        max_length=100,
                    ),
                ),
                ("name", models.CharField(max_length=200)),
                ("address", models.TextField(blank=True, max_length=500)),
                ("postcode", models.CharField(blank=True, max_length=20)),
                ("city", models.CharField(blank=True, max_length=100)),
                (
                    "country",
                    models.CharField(
                        blank=True,
                        help_text="Such as DE or US.",
                        max_length=2,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^[A-Z]{2}\\Z", "Use a two-letter country code such as DE or US."
                            )
                        ],
                    ),
                ),
                ("tax_id", models.CharField(blank=True, max_length=40, verbose_name="tax ID")),
                ("email", models.EmailField(blank=True, max_length=254, verbose_name="e-mail")),
                (
                    "payment_terms",
                    models.CharField(
                        default="+30d", max_length=20, validators=[billing.models.fields.validate_payment_terms]
                    ),
                ),
                (
                    "consolidate",
                    models.BooleanField(
                        default=False, help_text="One invoice for all its contracts with a company in a currency."
                    ),
                ),
            ],
            options={
                "abstract": False,
                "indexes": [
                    models.Index(
                        django.db.models.functions.comparison.Collate(
                            django.db.models.functions.text.Upper("name"), "C"
                        ),
                        name="account_name",
                    ),
                    django.contrib.postgres.indexes.GinIndex(
                        django.contrib.postgres.search.SearchVector("name", "email", config="simple"),
                        name="account_words",
                    ),
                    models.Index(condition=models.Q(("consolidate", True)), fields=["id"], name="account_consolidates"),
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("reference",), name="account_reference_unique"),
                    models.CheckConstraint(
                        condition=models.Q(
                            models.Q(("reference", ""), _negated=True), models.Q(("name", ""), _negated=True)
                        ),
                        name="account_is_named",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="BillingSettings",
            fields=[
                ("id", models.SmallIntegerField(default=1, editable=False, primary_key=True, serialize=False)),
                (
                    "changes_need_approval",
                    models.BooleanField(
                        default=False, help_text="A change request is applied only after a second user has approved it."
                    ),
                ),
                ("receivable_account", models.CharField(default="Receivables", max_length=50)),
                (
                    "revenue_account",
                    models.CharField(
                        default="Revenue",
                        help_text="For products without a ledger account of their own.",
                        max_length=50,
                    ),
                ),
                (
                    "tax_account",
                    models.CharField(
                        default="Tax", help_text="For tax codes without a ledger account of their own.", max_length=50
                    ),
                ),
            ],
            options={
                "verbose_name": "billing settings",
                "verbose_name_plural": "billing settings",
                "constraints": [models.CheckConstraint(condition=models.Q(("id", 1)), name="billing_settings_one_row")],
            },
        ),
        migrations.CreateModel(
            name="Contract",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("reference", models.CharField(db_collation="C", max_length=100)),
                ("currency", models.CharField(max_length=3, validators=[billing.models.fields.validate_currency])),
                (
                    "status",
                    models.CharField(
                        choices=[("draft", "Draft"), ("active", "Active"), ("expired", "Expired")],
                        db_default="draft",
                        default="draft",
                        editable=False,
                        max_length=10,
                    ),
                ),
                ("do_not_renew", models.BooleanField(db_default=False, default=False)),
                ("import_digest", models.UUIDField(editable=False, null=True)),
                ("start_date", models.DateField(editable=False, null=True)),
                ("end_date", models.DateField(editable=False, null=True)),
                (
                    "tcv",
                    models.DecimalField(decimal_places=3, editable=False, max_digits=24, null=True, verbose_name="TCV"),
                ),
                (
                    "mrr",
                    models.DecimalField(
                        db_default=0, decimal_places=3, default=0, editable=False, max_digits=24, verbose_name="MRR"
                    ),
                ),
                ("mrr_changes_on", models.DateField(editable=False, null=True)),
                ("next_billing_date", models.DateField(editable=False, null=True)),
                ("scheduled_through", models.DateField(editable=False, null=True)),
                (
                    "total_billed",
                    models.DecimalField(db_default=0, decimal_places=3, default=0, editable=False, max_digits=24),
                ),
                ("billed_to", models.DateField(editable=False, null=True)),
                ("entries_totalled", models.IntegerField(db_default=0, default=0, editable=False)),
                (
                    "account",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="contracts", to="billing.account"
                    ),
                ),
                (
                    "company",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="contracts",
                        to="billing.company",
                    ),
                ),
                (
                    "renews",
                    models.ForeignKey(
                        db_index=False,
                        editable=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="renewals",
                        to="billing.contract",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ChangeRequest",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("draft", "Draft"),
                            ("ready", "Ready"),
                            ("applied", "Applied"),
                            ("rejected", "Rejected"),
                        ],
                        default="draft",
                        editable=False,
                        max_length=10,
                    ),
                ),
                ("reason", models.CharField(blank=True, max_length=500)),
                (
                    "end_date",
                    models.DateField(
                        blank=True,
                        help_text="Ends or extends the whole contract.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(datetime.date(1900, 1, 1)),
                            django.core.validators.MaxValueValidator(datetime.date(2199, 12, 31)),
                        ],
                        verbose_name="new end date",
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now(), editable=False),
                ),
                ("created_run", models.UUIDField(editable=False, null=True)),
                ("prepared_by", models.CharField(blank=True, editable=False, max_length=150)),
                ("approved_by", models.CharField(blank=True, db_default="", editable=False, max_length=150)),
                ("effect", models.JSONField(editable=False, null=True)),
                (
                    "contract",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="change_requests",
                        to="billing.contract",
                    ),
                ),
            ],
            options={
                "permissions": [("approve_changerequest", "Can approve change request")],
            },
        ),
        migrations.CreateModel(
            name="ContractEvent",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("by", models.CharField(blank=True, max_length=150)),
                ("run_id", models.UUIDField(null=True)),
                ("what", models.TextField()),
                (
                    "contract",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="events", to="billing.contract"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ContractLine",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "description",
                    models.CharField(blank=True, help_text="Shown instead of the product's name.", max_length=500),
                ),
                (
                    "billing_type",
                    models.CharField(
                        choices=[("recurring", "Recurring"), ("one_off", "One-off"), ("usage", "Usage")],
                        default="recurring",
                        max_length=10,
                    ),
                ),
                (
                    "billing_term",
                    models.CharField(default="+1M", max_length=20, validators=[billing.models.fields.validate_term]),
                ),
                (
                    "charge_term",
                    models.CharField(
                        blank=True,
                        help_text="What the price is per. Empty: one period.",
                        max_length=20,
                        validators=[billing.models.fields.validate_term],
                    ),
                ),
                (
                    "billing_anchor",
                    models.DateField(
                        blank=True,
                        help_text="Periods count from here. Empty: the start date.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(datetime.date(1900, 1, 1)),
                            django.core.validators.MaxValueValidator(datetime.date(2199, 12, 31)),
                        ],
                    ),
                ),
                (
                    "first_bill_date",
                    models.DateField(
                        blank=True,
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(datetime.date(1900, 1, 1)),
                            django.core.validators.MaxValueValidator(datetime.date(2199, 12, 31)),
                        ],
                    ),
                ),
                (
                    "timing",
                    models.CharField(
                        choices=[("advance", "In advance"), ("arrears", "In arrears")], default="advance", max_length=10
                    ),
                ),
                (
                    "proration",
                    models.CharField(
                        choices=[
                            ("actual_days", "Actual days"),
                            ("actual_days_remainder", "Actual days, last period takes the remainder"),
                            ("thirty_day_months", "30-day months"),
                            ("whole_months", "Whole months"),
                            ("none", "None: partial periods cost the full price"),
                        ],
                        default="actual_days",
                        max_length=25,
                    ),
                ),
                ("number", models.PositiveIntegerField(verbose_name="line")),
                (
                    "start_date",
                    models.DateField(
                        validators=[
                            django.core.validators.MinValueValidator(datetime.date(1900, 1, 1)),
                            django.core.validators.MaxValueValidator(datetime.date(2199, 12, 31)),
                        ]
                    ),
                ),
                (
                    "end_date",
                    models.DateField(
                        blank=True,
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(datetime.date(1900, 1, 1)),
                            django.core.validators.MaxValueValidator(datetime.date(2199, 12, 31)),
                        ],
                    ),
                ),
                (
                    "quantity",
                    models.DecimalField(
                        decimal_places=9,
                        default=1,
                        max_digits=24,
                        validators=[django.core.validators.MinValueValidator(0)],
                    ),
                ),
                ("unit_price", models.DecimalField(blank=True, decimal_places=9, max_digits=24, null=True)),
                (
                    "discount_percent",
                    models.DecimalField(
                        decimal_places=6,
                        default=0,
                        max_digits=9,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(100),
                        ],
                        verbose_name="discount (%)",
                    ),
                ),
                (
                    "tax_codes",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(max_length=100), blank=True, default=list, size=None
                    ),
                ),
                (
                    "billed_elsewhere_through",
                    models.DateField(
                        blank=True,
                        help_text="Time up to this day is never billed here.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(datetime.date(1900, 1, 1)),
                            django.core.validators.MaxValueValidator(datetime.date(2199, 12, 31)),
                        ],
                    ),
                ),
                (
                    "held",
                    models.BooleanField(db_default=False, default=False, help_text="Not billed until it is released."),
                ),
                (
                    "total_billed",
                    models.DecimalField(db_default=0, decimal_places=3, default=0, editable=False, max_digits=24),
                ),
                ("billed_to", models.DateField(editable=False, null=True)),
                (
                    "contract",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="lines",
                        to="billing.contract",
                    ),
                ),
            ],
            options={
                "verbose_name": "line",
            },
        ),
        migrations.CreateModel(
            name="Document",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "type",
                    models.CharField(choices=[("invoice", "Invoice"), ("credit_note", "Credit note")], max_length=12),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[("draft", "Draft"), ("complete", "Complete"), ("discarded", "Discarded")],
                        db_default="draft",
                        max_length=10,
                    ),
                ),
                (
                    "origin",
                    models.CharField(
                        choices=[
                            ("billing", "Billing"),
                            ("change", "Change request"),
                            ("conversion", "Converted invoice"),
                            ("manual", "Manual credit"),
                        ],
                        max_length=10,
                    ),
                ),
                ("currency", models.CharField(max_length=3)),
                ("date", models.DateField()),
                ("due_date", models.DateField()),
                ("net", models.DecimalField(decimal_places=3, max_digits=24)),
                ("tax", models.DecimalField(decimal_places=3, max_digits=24)),
                ("total", models.DecimalField(decimal_places=3, max_digits=24)),
                ("reason", models.CharField(blank=True, max_length=500)),
                ("number", models.CharField(blank=True, db_collation="C", db_default="", max_length=100)),
                ("serial", models.BigIntegerField(null=True)),
                ("seller", models.JSONField(null=True)),
                ("buyer", models.JSONField(null=True)),
                ("created_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("created_by", models.CharField(blank=True, max_length=150)),
                ("created_run", models.UUIDField(null=True)),
                ("closed_at", models.DateTimeField(null=True)),
                ("closed_by", models.CharField(blank=True, db_default="", max_length=150)),
                ("closed_run", models.UUIDField(null=True)),
                (
                    "account",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="documents", to="billing.account"
                    ),
                ),
                (
                    "company",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="documents",
                        to="billing.company",
                    ),
                ),
                (
                    "contract",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="documents",
                        to="billing.contract",
                    ),
                ),
                (
                    "credits",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="credit_notes",
                        to="billing.document",
                    ),
                ),
            ],
            options={
                "permissions": [("credit_document", "Can credit part of an invoice")],
            },
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("end_date", models.DateField(null=True)),
                ("days_left", models.PositiveIntegerField(null=True)),
                ("attempt", models.PositiveIntegerField()),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("in_flight", "Sending"),
                            ("sent", "Sent"),
                            ("failed", "Failed"),
                            ("uncertain", "Uncertain"),
                        ],
                        max_length=10,
                    ),
                ),
                ("recipient", models.EmailField(max_length=254)),
                ("message_id", models.TextField(blank=True, help_text="Finds the message in the mail server's log.")),
                ("detail", models.TextField(blank=True)),
                ("at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("by", models.CharField(blank=True, max_length=150)),
                ("run_id", models.UUIDField()),
                (
                    "contract",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="reminders",
                        to="billing.contract",
                    ),
                ),
                (
                    "document",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="deliveries",
                        to="billing.document",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "deliveries",
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="DocumentLine",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "period",
                    models.DateField(
                        help_text="The start of the period it belongs to, which it may cover only in part."
                    ),
                ),
                ("sequence", models.PositiveIntegerField()),
                ("version", models.PositiveIntegerField()),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("charge", "Charge"),
                            ("credit", "Automatic credit"),
                            ("concession", "Credit for good"),
                            ("rebill", "Credit to bill again"),
                        ],
                        max_length=10,
                    ),
                ),
                ("period_start", models.DateField()),
                ("period_end", models.DateField()),
                ("days", models.IntegerField()),
                ("quantity", models.DecimalField(decimal_places=9, max_digits=24)),
                ("unit_price", models.DecimalField(decimal_places=9, max_digits=24, null=True)),
                ("net", models.DecimalField(decimal_places=3, max_digits=24)),
                (
                    "proration",
                    models.CharField(
                        choices=[
                            ("actual_days", "Actual days"),
                            ("actual_days_remainder", "Actual days, last period takes the remainder"),
                            ("thirty_day_months", "30-day months"),
                            ("whole_months", "Whole months"),
                            ("none", "None: partial periods cost the full price"),
                        ],
                        max_length=25,
                    ),
                ),
                ("product", models.CharField(db_collation="C", max_length=100)),
                ("description", models.CharField(max_length=500)),
                ("working", models.TextField()),
                ("taxes", models.JSONField(help_text="A list of [code, rate, category].")),
                (
                    "document",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="lines", to="billing.document"
                    ),
                ),
                (
                    "line",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="entries",
                        to="billing.contractline",
                    ),
                ),
                (
                    "reverses",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="reversals",
                        to="billing.documentline",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="DocumentTax",
            fields=[
                ("code", models.CharField(db_collation="C", max_length=100)),
                (
                    "rate",
                    models.DecimalField(
                        decimal_places=6,
                        max_digits=9,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(100),
                        ],
                        verbose_name="rate (%)",
                    ),
                ),
                (
                    "category",
                    models.CharField(
                        choices=[
                            ("S", "Standard or reduced rate"),
                            ("Z", "Zero rated"),
                            ("E", "Exempt"),
                            ("AE", "Reverse charge"),
                            ("K", "Intra-community supply"),
                            ("G", "Export outside the EU"),
                            ("O", "Outside the scope of tax"),
                            ("L", "Canary Islands tax"),
                            ("M", "Ceuta and Melilla tax"),
                        ],
                        max_length=2,
                    ),
                ),
                ("taxable", models.DecimalField(decimal_places=3, max_digits=24)),
                ("tax", models.DecimalField(decimal_places=3, max_digits=24)),
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "document_id",
                        "code",
                        "rate",
                        "category",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("exemption_reason", models.CharField(blank=True, max_length=500)),
                (
                    "document",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="taxes",
                        to="billing.document",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "document taxes",
            },
        ),
        migrations.CreateModel(
            name="LineTax",
            fields=[
                ("code", models.CharField(db_collation="C", max_length=100)),
                (
                    "rate",
                    models.DecimalField(
                        decimal_places=6,
                        max_digits=9,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(100),
                        ],
                        verbose_name="rate (%)",
                    ),
                ),
                (
                    "category",
                    models.CharField(
                        choices=[
                            ("S", "Standard or reduced rate"),
                            ("Z", "Zero rated"),
                            ("E", "Exempt"),
                            ("AE", "Reverse charge"),
                            ("K", "Intra-community supply"),
                            ("G", "Export outside the EU"),
                            ("O", "Outside the scope of tax"),
                            ("L", "Canary Islands tax"),
                            ("M", "Ceuta and Melilla tax"),
                        ],
                        max_length=2,
                    ),
                ),
                ("taxable", models.DecimalField(decimal_places=3, max_digits=24)),
                ("tax", models.DecimalField(decimal_places=3, max_digits=24)),
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "entry_id", "code", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                (
                    "document",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="breakdown", to="billing.document"
                    ),
                ),
                (
                    "entry",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="shares",
                        to="billing.documentline",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "line taxes",
            },
        ),
        migrations.AddField(
            model_name="company",
            name="logo",
            field=models.ForeignKey(
                blank=True, null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="billing.logo"
            ),
        ),
        migrations.CreateModel(
            name="NumberSeries",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "type",
                    models.CharField(choices=[("invoice", "Invoice"), ("credit_note", "Credit note")], max_length=12),
                ),
                (
                    "format",
                    models.CharField(
                        help_text="Such as INV-{number:06} or {year}-{number}.",
                        max_length=40,
                        validators=[billing.models.fields.validate_number_format],
                    ),
                ),
                (
                    "first_number",
                    models.BigIntegerField(
                        default=1,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(1000000000000),
                        ],
                    ),
                ),
                ("issued", models.BigIntegerField(default=0, editable=False)),
                ("retired", models.BooleanField(default=False, editable=False)),
                (
                    "company",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="number_series", to="billing.company"
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "number series",
            },
        ),
        migrations.AddField(
            model_name="document",
            name="series",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="documents",
                to="billing.numberseries",
            ),
        ),
        migrations.CreateModel(
            name="Pricing",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("reference", models.CharField(db_collation="C", max_length=100)),
                ("currency", models.CharField(max_length=3, validators=[billing.models.fields.validate_currency])),
                (
                    "model",
                    models.CharField(
                        choices=[("tiered", "Tiered"), ("volume", "Volume"), ("package", "Package")], max_length=10
                    ),
                ),
                ("package_size", models.DecimalField(blank=True, decimal_places=9, max_digits=24, null=True)),
                (
                    "free_units",
                    models.DecimalField(
                        decimal_places=9,
                        default=0,
                        max_digits=24,
                        validators=[django.core.validators.MinValueValidator(0)],
                    ),
                ),
                (
                    "copied_from",
                    models.ForeignKey(
                        editable=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="copies",
                        to="billing.pricing",
                    ),
                ),
            ],
            options={
                "verbose_name": "pricing structure",
            },
        ),
        migrations.CreateModel(
            name="LineVersion",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.PositiveIntegerField()),
                ("effective_date", models.DateField()),
                ("quantity", models.DecimalField(decimal_places=9, max_digits=24)),
                ("unit_price", models.DecimalField(decimal_places=9, max_digits=24, null=True)),
                (
                    "discount_percent",
                    models.DecimalField(
                        decimal_places=6,
                        max_digits=9,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(100),
                        ],
                        verbose_name="discount (%)",
                    ),
                ),
                (
                    "line",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="versions",
                        to="billing.contractline",
                    ),
                ),
                (
                    "request",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="versions", to="billing.changerequest"
                    ),
                ),
                (
                    "pricing",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="versions",
                        to="billing.pricing",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="contractline",
            name="pricing",
            field=models.ForeignKey(
                blank=True,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="lines",
                to="billing.pricing",
            ),
        ),
        migrations.CreateModel(
            name="PricingTier",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "up_to",
                    models.DecimalField(
                        blank=True,
                        decimal_places=9,
                        help_text="Inclusive. Empty on the last tier.",
                        max_digits=24,
                        null=True,
                    ),
                ),
                ("unit_price", models.DecimalField(decimal_places=9, max_digits=24)),
                ("flat_fee", models.DecimalField(decimal_places=9, default=0, max_digits=24)),
                (
                    "pricing",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tiers",
                        to="billing.pricing",
                    ),
                ),
            ],
            options={
                "verbose_name": "tier",
                "ordering": ["up_to"],
            },
        ),
        migrations.CreateModel(
            name="Product",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("reference", models.CharField(db_collation="C", max_length=100)),
                ("name", models.CharField(max_length=200)),
                (
                    "revenue_account",
                    models.CharField(blank=True, help_text="Its ledger account in the journal.", max_length=50),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("reference",), name="product_reference_unique")],
            },
        ),
        migrations.AddField(
            model_name="contractline",
            name="product",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="lines", to="billing.product"
            ),
        ),
        migrations.CreateModel(
            name="ChangeLine",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "description",
                    models.CharField(blank=True, help_text="Shown instead of the product's name.", max_length=500),
                ),
                (
                    "billing_type",
                    models.CharField(
                        choices=[("recurring", "Recurring"), ("one_off", "One-off"), ("usage", "Usage")],
                        default="recurring",
                        max_length=10,
                    ),
                ),
                (
                    "billing_term",
                    models.CharField(default="+1M", max_length=20, validators=[billing.models.fields.validate_term]),
                ),
                (
                    "charge_term",
                    models.CharField(
                        blank=True,
                        help_text="What the price is per. Empty: one period.",
                        max_length=20,
                        validators=[billing.models.fields.validate_term],
                    ),
                ),
                (
                    "billing_anchor",
                    models.DateField(
                        blank=True,
                        help_text="Periods count from here. Empty: the start date.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(datetime.date(1900, 1, 1)),
                            django.core.validators.MaxValueValidator(datetime.date(2199, 12, 31)),
                        ],
                    ),
                ),
                (
                    "first_bill_date",
                    models.DateField(
                        blank=True,
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(datetime.date(1900, 1, 1)),
                            django.core.validators.MaxValueValidator(datetime.date(2199, 12, 31)),
                        ],
                    ),
                ),
                (
                    "timing",
                    models.CharField(
                        choices=[("advance", "In advance"), ("arrears", "In arrears")], default="advance", max_length=10
                    ),
                ),
                (
                    "proration",
                    models.CharField(
                        choices=[
                            ("actual_days", "Actual days"),
                            ("actual_days_remainder", "Actual days, last period takes the remainder"),
                            ("thirty_day_months", "30-day months"),
                            ("whole_months", "Whole months"),
                            ("none", "None: partial periods cost the full price"),
                        ],
                        default="actual_days",
                        max_length=25,
                    ),
                ),
                (
                    "effective_date",
                    models.DateField(
                        blank=True,
                        help_text="Empty: the day the request is applied.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(datetime.date(1900, 1, 1)),
                            django.core.validators.MaxValueValidator(datetime.date(2199, 12, 31)),
                        ],
                    ),
                ),
                (
                    "end_date",
                    models.DateField(
                        blank=True,
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(datetime.date(1900, 1, 1)),
                            django.core.validators.MaxValueValidator(datetime.date(2199, 12, 31)),
                        ],
                    ),
                ),
                (
                    "quantity",
                    models.DecimalField(
                        blank=True,
                        decimal_places=9,
                        max_digits=24,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                    ),
                ),
                ("unit_price", models.DecimalField(blank=True, decimal_places=9, max_digits=24, null=True)),
                (
                    "discount_percent",
                    models.DecimalField(
                        blank=True,
                        decimal_places=6,
                        max_digits=9,
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(100),
                        ],
                        verbose_name="discount (%)",
                    ),
                ),
                (
                    "tax_codes",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(max_length=100), blank=True, default=list, size=None
                    ),
                ),
                (
                    "request",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="lines", to="billing.changerequest"
                    ),
                ),
                (
                    "line",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="changes",
                        to="billing.contractline",
                    ),
                ),
                (
                    "pricing",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="billing.pricing",
                    ),
                ),
                (
                    "product",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="billing.product",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Schedule",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "line_id", "period_start", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("period_start", models.DateField()),
                ("period_end", models.DateField()),
                ("billing_date", models.DateField()),
                (
                    "amount",
                    models.DecimalField(
                        decimal_places=3,
                        help_text="Empty for usage, which is not known in advance.",
                        max_digits=24,
                        null=True,
                    ),
                ),
                (
                    "line",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="schedules",
                        to="billing.contractline",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="TaxCode",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "code",
                    models.CharField(
                        db_collation="C",
                        max_length=100,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\+", "A tax code cannot hold a plus sign.", inverse_match=True
                            )
                        ],
                    ),
                ),
                ("name", models.CharField(blank=True, max_length=200)),
                (
                    "exemption_reason",
                    models.CharField(blank=True, help_text="Printed where no tax is charged.", max_length=500),
                ),
                (
                    "ledger_account",
                    models.CharField(blank=True, help_text="Its ledger account in the journal.", max_length=50),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("code",), name="tax_code_unique")],
            },
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="taxcode",
            trigger=pgtrigger.compiler.Trigger(
                name="code_is_fixed",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    condition='WHEN (OLD."code" IS DISTINCT FROM (NEW."code"))',
                    func="RAISE EXCEPTION 'pgtrigger: Cannot update rows from % table', TG_TABLE_NAME;",
                    hash="ac6c43f5355b0d7fefb7d0ac155a332cdca73759",
                    operation="UPDATE",
                    pgid="pgtrigger_code_is_fixed_5de96",
                    table="billing_taxcode",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.AddField(
            model_name="taxrate",
            name="tax_code",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="rates", to="billing.taxcode"
            ),
        ),
        migrations.AddConstraint(
            model_name="upload",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("status__in", ["checking", "checked", "importing", "imported", "refused", "stopped", "discarded"])
                ),
                name="upload_status_known",
            ),
        ),
        migrations.AddField(
            model_name="usage",
            name="line",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="usage",
                to="billing.contractline",
            ),
        ),
        migrations.AddIndex(
            model_name="contract",
            index=models.Index(
                condition=models.Q(("next_billing_date__isnull", False)),
                fields=["next_billing_date"],
                name="contract_due",
            ),
        ),
        migrations.AddIndex(
            model_name="contract",
            index=models.Index(
                condition=models.Q(("end_date__isnull", False), ("status", "active")),
                fields=["end_date"],
                name="contract_ending",
            ),
        ),
        migrations.AddIndex(
            model_name="contract",
            index=models.Index(condition=models.Q(("status", "draft")), fields=["id"], name="contract_draft"),
        ),
        migrations.AddIndex(
            model_name="contract",
            index=models.Index(
                condition=models.Q(("status", "expired"), ("do_not_renew", True), _connector="OR"),
                fields=["id"],
                name="contract_closing",
            ),
        ),
        migrations.AddConstraint(
            model_name="contract",
            constraint=models.UniqueConstraint(fields=("reference",), name="contract_reference_unique"),
        ),
        migrations.AddConstraint(
            model_name="contract",
            constraint=models.UniqueConstraint(
                condition=models.Q(("renews__isnull", False)), fields=("renews",), name="renewed_once"
            ),
        ),
        migrations.AddConstraint(
            model_name="contract",
            constraint=models.CheckConstraint(
                condition=models.Q(("status__in", ["draft", "active", "expired"])), name="contract_status_known"
            ),
        ),
        migrations.AddConstraint(
            model_name="contract",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("status", "draft"), _negated=True), ("next_billing_date__isnull", True), _connector="OR"
                ),
                name="drafts_are_never_due",
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="contract",
            trigger=pgtrigger.compiler.Trigger(
                name="fixed_once_active",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    condition="WHEN (ROW(OLD.reference, OLD.company_id, OLD.account_id, OLD.currency) IS DISTINCT FROM ROW(NEW.reference, NEW.company_id, NEW.account_id, NEW.currency))",
                    func="IF OLD.status <> 'draft' THEN RAISE EXCEPTION 'An active contract changes only through a change request.' USING ERRCODE = 'integrity_constraint_violation'; END IF; RETURN COALESCE(NEW, OLD);",
                    hash="fab9217be4f0888c6692659a60101f4aed2eab54",
                    operation='UPDATE OF "reference", "company_id", "account_id", "currency"',
                    pgid="pgtrigger_fixed_once_active_7fc59",
                    table="billing_contract",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="contract",
            trigger=pgtrigger.compiler.Trigger(
                name="kept_once_active",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="IF OLD.status <> 'draft' THEN RAISE EXCEPTION 'An active contract changes only through a change request.' USING ERRCODE = 'integrity_constraint_violation'; END IF; RETURN COALESCE(NEW, OLD);",
                    hash="29d53977d39b6d321a3945d704bda8c6ae1e8d98",
                    operation="DELETE",
                    pgid="pgtrigger_kept_once_active_84f60",
                    table="billing_contract",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.AddIndex(
            model_name="changerequest",
            index=models.Index(
                condition=models.Q(("created_run__isnull", False)), fields=["created_run"], name="change_by_run"
            ),
        ),
        migrations.AddIndex(
            model_name="changerequest",
            index=models.Index(fields=["status", "id"], name="change_by_status"),
        ),
        migrations.AddConstraint(
            model_name="changerequest",
            constraint=models.UniqueConstraint(
                condition=models.Q(("status__in", ["draft", "ready"])),
                fields=("contract",),
                name="one_open_change_request",
                violation_error_message="This contract already has an open change request.",
            ),
        ),
        migrations.AddConstraint(
            model_name="changerequest",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("approved_by", ""),
                    models.Q(("approved_by", models.F("prepared_by")), _negated=True),
                    _connector="OR",
                ),
                name="approved_by_a_second_user",
            ),
        ),
        migrations.AddConstraint(
            model_name="changerequest",
            constraint=models.CheckConstraint(
                condition=models.Q(("status__in", ["draft", "ready", "applied", "rejected"])),
                name="change_status_known",
            ),
        ),
        migrations.AddIndex(
            model_name="contractevent",
            index=models.Index(condition=models.Q(("run_id__isnull", False)), fields=["run_id"], name="event_by_run"),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                condition=models.Q(("status", "sent"), _negated=True), fields=["status"], name="delivery_unsettled"
            ),
        ),
        migrations.AddConstraint(
            model_name="delivery",
            constraint=models.UniqueConstraint(
                condition=models.Q(("document__isnull", False)),
                fields=("document", "attempt"),
                name="document_attempted_once",
            ),
        ),
        migrations.AddConstraint(
            model_name="delivery",
            constraint=models.UniqueConstraint(
                condition=models.Q(("contract__isnull", False)),
                fields=("contract", "attempt"),
                name="reminder_attempted_once",
            ),
        ),
        migrations.AddConstraint(
            model_name="delivery",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("contract__isnull", True), ("document__isnull", False)),
                    models.Q(
                        ("contract__isnull", False),
                        ("days_left__isnull", False),
                        ("document__isnull", True),
                        ("end_date__isnull", False),
                    ),
                    _connector="OR",
                ),
                name="delivers_a_document_or_a_reminder",
            ),
        ),
        migrations.AddConstraint(
            model_name="delivery",
            constraint=models.CheckConstraint(
                condition=models.Q(("status__in", ["in_flight", "sent", "failed", "uncertain"])),
                name="delivery_status_known",
            ),
        ),
        migrations.AddIndex(
            model_name="documentline",
            index=models.Index(
                condition=models.Q(("reverses__isnull", False)), fields=["reverses"], name="entry_reversals"
            ),
        ),
        migrations.AddConstraint(
            model_name="documentline",
            constraint=models.UniqueConstraint(
                fields=("line", "period", "sequence"), include=("document", "days", "net"), name="billed_once"
            ),
        ),
        migrations.AddConstraint(
            model_name="documentline",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("kind", "charge"), ("reverses__isnull", True)),
                    models.Q(("kind__in", ["credit", "concession", "rebill"]), ("reverses__isnull", False)),
                    _connector="OR",
                ),
                name="credits_reverse_a_line",
            ),
        ),
        migrations.AddConstraint(
            model_name="documentline",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("period_end__gte", models.F("period_start")), ("period_start__gte", models.F("period"))
                ),
                name="entry_in_order",
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="documentline",
            trigger=pgtrigger.compiler.Trigger(
                name="not_changed",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        IF EXISTS (SELECT FROM billing_document\n                   WHERE id = ANY (ARRAY(SELECT DISTINCT document_id FROM touched)) AND status <> 'draft')\n        THEN RAISE EXCEPTION 'A complete or discarded document cannot change.' USING ERRCODE = 'integrity_constraint_violation'; END IF;\n        RETURN NULL;\n    ",
                    hash="d4755a832548422b3862317cc0f43fcd6f8b77ad",
                    level="STATEMENT",
                    operation="UPDATE",
                    pgid="pgtrigger_not_changed_32d8b",
                    referencing="REFERENCING OLD TABLE AS touched ",
                    table="billing_documentline",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="documentline",
            trigger=pgtrigger.compiler.Trigger(
                name="not_moved_in",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        IF EXISTS (SELECT FROM billing_document\n                   WHERE id = ANY (ARRAY(SELECT DISTINCT document_id FROM touched)) AND status <> 'draft')\n        THEN RAISE EXCEPTION 'A complete or discarded document cannot change.' USING ERRCODE = 'integrity_constraint_violation'; END IF;\n        RETURN NULL;\n    ",
                    hash="8bff5bd120fbe4b63221f9bfb9bdec0ccef4f1e8",
                    level="STATEMENT",
                    operation="UPDATE",
                    pgid="pgtrigger_not_moved_in_6fdba",
                    referencing="REFERENCING NEW TABLE AS touched ",
                    table="billing_documentline",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="documentline",
            trigger=pgtrigger.compiler.Trigger(
                name="not_deleted",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        IF EXISTS (SELECT FROM billing_document\n                   WHERE id = ANY (ARRAY(SELECT DISTINCT document_id FROM touched)) AND status <> 'draft')\n        THEN RAISE EXCEPTION 'A complete or discarded document cannot change.' USING ERRCODE = 'integrity_constraint_violation'; END IF;\n        RETURN NULL;\n    ",
                    hash="a7e1d250d8f7fe497e3006e11623e6be3c021463",
                    level="STATEMENT",
                    operation="DELETE",
                    pgid="pgtrigger_not_deleted_f5373",
                    referencing="REFERENCING OLD TABLE AS touched ",
                    table="billing_documentline",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="documentline",
            trigger=pgtrigger.compiler.Trigger(
                name="not_added",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        IF EXISTS (SELECT FROM billing_document\n                   WHERE id = ANY (ARRAY(SELECT DISTINCT document_id FROM touched)) AND status <> 'draft')\n        THEN RAISE EXCEPTION 'A complete or discarded document cannot change.' USING ERRCODE = 'integrity_constraint_violation'; END IF;\n        RETURN NULL;\n    ",
                    hash="73ce50ed5dd29b480bf04f20a91d21855cbc1ce7",
                    level="STATEMENT",
                    operation="INSERT",
                    pgid="pgtrigger_not_added_673ab",
                    referencing="REFERENCING NEW TABLE AS touched ",
                    table="billing_documentline",
                    when="AFTER",
                ),
            ),
        ),
        migrations.AddConstraint(
            model_name="documenttax",
            constraint=models.CheckConstraint(
                condition=models.Q(("category__in", ["S", "Z", "E", "AE", "K", "G", "O", "L", "M"])),
                name="document_tax_category_known",
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="documenttax",
            trigger=pgtrigger.compiler.Trigger(
                name="not_changed",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        IF EXISTS (SELECT FROM billing_document\n                   WHERE id = ANY (ARRAY(SELECT DISTINCT document_id FROM touched)) AND status <> 'draft')\n        THEN RAISE EXCEPTION 'A complete or discarded document cannot change.' USING ERRCODE = 'integrity_constraint_violation'; END IF;\n        RETURN NULL;\n    ",
                    hash="3404c3be257ff8645fde6bad0d5c481fad98425e",
                    level="STATEMENT",
                    operation="UPDATE",
                    pgid="pgtrigger_not_changed_2d6e8",
                    referencing="REFERENCING OLD TABLE AS touched ",
                    table="billing_documenttax",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="documenttax",
            trigger=pgtrigger.compiler.Trigger(
                name="not_moved_in",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        IF EXISTS (SELECT FROM billing_document\n                   WHERE id = ANY (ARRAY(SELECT DISTINCT document_id FROM touched)) AND status <> 'draft')\n        THEN RAISE EXCEPTION 'A complete or discarded document cannot change.' USING ERRCODE = 'integrity_constraint_violation'; END IF;\n        RETURN NULL;\n    ",
                    hash="6d410944d3ffb1af81dcc024f1dce2bb00aa9d68",
                    level="STATEMENT",
                    operation="UPDATE",
                    pgid="pgtrigger_not_moved_in_ca2fe",
                    referencing="REFERENCING NEW TABLE AS touched ",
                    table="billing_documenttax",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="documenttax",
            trigger=pgtrigger.compiler.Trigger(
                name="not_deleted",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        IF EXISTS (SELECT FROM billing_document\n                   WHERE id = ANY (ARRAY(SELECT DISTINCT document_id FROM touched)) AND status <> 'draft')\n        THEN RAISE EXCEPTION 'A complete or discarded document cannot change.' USING ERRCODE = 'integrity_constraint_violation'; END IF;\n        RETURN NULL;\n    ",
                    hash="e6b1a5b94ad6e7c18adbe9c906faa44720a611dc",
                    level="STATEMENT",
                    operation="DELETE",
                    pgid="pgtrigger_not_deleted_f2512",
                    referencing="REFERENCING OLD TABLE AS touched ",
                    table="billing_documenttax",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="documenttax",
            trigger=pgtrigger.compiler.Trigger(
                name="not_added",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        IF EXISTS (SELECT FROM billing_document\n                   WHERE id = ANY (ARRAY(SELECT DISTINCT document_id FROM touched)) AND status <> 'draft')\n        THEN RAISE EXCEPTION 'A complete or discarded document cannot change.' USING ERRCODE = 'integrity_constraint_violation'; END IF;\n        RETURN NULL;\n    ",
                    hash="c8d024adbcc91aff52f7e47bc3d2e8d38e008f7f",
                    level="STATEMENT",
                    operation="INSERT",
                    pgid="pgtrigger_not_added_fda72",
                    referencing="REFERENCING NEW TABLE AS touched ",
                    table="billing_documenttax",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="linetax",
            trigger=pgtrigger.compiler.Trigger(
                name="not_changed",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        IF EXISTS (SELECT FROM billing_document\n                   WHERE id = ANY (ARRAY(SELECT DISTINCT document_id FROM touched)) AND status <> 'draft')\n        THEN RAISE EXCEPTION 'A complete or discarded document cannot change.' USING ERRCODE = 'integrity_constraint_violation'; END IF;\n        RETURN NULL;\n    ",
                    hash="a0cdd1de6a41bada369140f7ef8947b8b1573537",
                    level="STATEMENT",
                    operation="UPDATE",
                    pgid="pgtrigger_not_changed_49fb4",
                    referencing="REFERENCING OLD TABLE AS touched ",
                    table="billing_linetax",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="linetax",
            trigger=pgtrigger.compiler.Trigger(
                name="not_moved_in",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        IF EXISTS (SELECT FROM billing_document\n                   WHERE id = ANY (ARRAY(SELECT DISTINCT document_id FROM touched)) AND status <> 'draft')\n        THEN RAISE EXCEPTION 'A complete or discarded document cannot change.' USING ERRCODE = 'integrity_constraint_violation'; END IF;\n        RETURN NULL;\n    ",
                    hash="7438970520c214cf3c413923be7701ef38c86aff",
                    level="STATEMENT",
                    operation="UPDATE",
                    pgid="pgtrigger_not_moved_in_8e632",
                    referencing="REFERENCING NEW TABLE AS touched ",
                    table="billing_linetax",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="linetax",
            trigger=pgtrigger.compiler.Trigger(
                name="not_deleted",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        IF EXISTS (SELECT FROM billing_document\n                   WHERE id = ANY (ARRAY(SELECT DISTINCT document_id FROM touched)) AND status <> 'draft')\n        THEN RAISE EXCEPTION 'A complete or discarded document cannot change.' USING ERRCODE = 'integrity_constraint_violation'; END IF;\n        RETURN NULL;\n    ",
                    hash="49c46faf98bbf57b35ad6afc6a3dbb302fe9d5d9",
                    level="STATEMENT",
                    operation="DELETE",
                    pgid="pgtrigger_not_deleted_645dd",
                    referencing="REFERENCING OLD TABLE AS touched ",
                    table="billing_linetax",
                    when="AFTER",
                ),
            ),
        ),
        migrations.AddConstraint(
            model_name="company",
            constraint=models.UniqueConstraint(fields=("reference",), name="company_reference_unique"),
        ),
        migrations.AddConstraint(
            model_name="company",
            constraint=models.CheckConstraint(
                condition=models.Q(models.Q(("reference", ""), _negated=True), models.Q(("name", ""), _negated=True)),
                name="company_is_named",
            ),
        ),
        migrations.AddConstraint(
            model_name="numberseries",
            constraint=models.UniqueConstraint(
                condition=models.Q(("retired", False)), fields=("company", "type"), name="one_current_series"
            ),
        ),
        migrations.AddConstraint(
            model_name="numberseries",
            constraint=models.CheckConstraint(
                condition=models.Q(("first_number__gte", 1), ("issued__gte", 0)), name="series_counts_up"
            ),
        ),
        migrations.AddConstraint(
            model_name="numberseries",
            constraint=models.CheckConstraint(
                condition=models.Q(("type__in", ["invoice", "credit_note"])), name="series_type_known"
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="numberseries",
            trigger=pgtrigger.compiler.Trigger(
                name="fixed_once_used",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    condition="WHEN (OLD.issued > 0 AND (OLD.company_id, OLD.type, OLD.format, OLD.first_number) <> (NEW.company_id, NEW.type, NEW.format, NEW.first_number))",
                    func="RAISE EXCEPTION 'pgtrigger: Cannot update rows from % table', TG_TABLE_NAME;",
                    hash="77ae37feb4374efea8128d022b3570e6543fdccc",
                    operation="UPDATE",
                    pgid="pgtrigger_fixed_once_used_b2f04",
                    table="billing_numberseries",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.AddIndex(
            model_name="document",
            index=models.Index(
                condition=models.Q(("status", "draft")), fields=["account", "contract"], name="document_draft"
            ),
        ),
        migrations.AddIndex(
            model_name="document",
            index=models.Index(fields=["date"], name="document_date"),
        ),
        migrations.AddIndex(
            model_name="document",
            index=models.Index(
                condition=models.Q(("credits__isnull", False)), fields=["credits"], name="document_credits"
            ),
        ),
        migrations.AddIndex(
            model_name="document",
            index=models.Index(fields=["created_run"], name="document_created_run"),
        ),
        migrations.AddIndex(
            model_name="document",
            index=models.Index(
                condition=models.Q(("closed_run__isnull", False)), fields=["closed_run"], name="document_closed_run"
            ),
        ),
        migrations.AddIndex(
            model_name="document",
            index=models.Index(
                condition=models.Q(("type", "credit_note"), ("status", "discarded"), _connector="OR"),
                fields=["id"],
                name="document_rare",
            ),
        ),
        migrations.AddConstraint(
            model_name="document",
            constraint=models.UniqueConstraint(
                condition=models.Q(("number", ""), _negated=True), fields=("number", "company"), name="number_unique"
            ),
        ),
        migrations.AddConstraint(
            model_name="document",
            constraint=models.UniqueConstraint(
                condition=models.Q(("series__isnull", False)), fields=("series", "serial"), name="serial_unique"
            ),
        ),
        migrations.AddConstraint(
            model_name="document",
            constraint=models.UniqueConstraint(
                condition=models.Q(("origin", "conversion"), models.Q(("status", "discarded"), _negated=True)),
                fields=("credits",),
                name="converted_once",
            ),
        ),
        migrations.AddConstraint(
            model_name="document",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("total", django.db.models.expressions.CombinedExpression(models.F("net"), "+", models.F("tax")))
                ),
                name="document_adds_up",
            ),
        ),
        migrations.AddConstraint(
            model_name="document",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("total__gte", 0), ("type", "invoice")),
                    models.Q(("total__lte", 0), ("type", "credit_note")),
                    _connector="OR",
                ),
                name="type_follows_the_sign",
            ),
        ),
        migrations.AddConstraint(
            model_name="document",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("number", ""), ("series__isnull", True), ("status__in", ["draft", "discarded"])),
                    models.Q(
                        ("serial__isnull", False),
                        ("series__isnull", False),
                        ("status", "complete"),
                        ("buyer__isnull", False),
                        ("seller__isnull", False),
                        models.Q(("number", ""), _negated=True),
                    ),
                    _connector="OR",
                ),
                name="numbered_and_frozen_when_complete",
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="document",
            trigger=pgtrigger.compiler.Trigger(
                name="final_unless_draft",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    condition="WHEN (OLD.status <> 'draft')",
                    func="IF true THEN RAISE EXCEPTION 'A complete or discarded document cannot change.' USING ERRCODE = 'integrity_constraint_violation'; END IF; RETURN COALESCE(NEW, OLD);",
                    hash="760738f72607554b59c6bb7311a7417614d42f7c",
                    operation="UPDATE OR DELETE",
                    pgid="pgtrigger_final_unless_draft_78b50",
                    table="billing_document",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.AddConstraint(
            model_name="pricing",
            constraint=models.UniqueConstraint(fields=("reference",), name="pricing_reference_unique"),
        ),
        migrations.AddConstraint(
            model_name="pricing",
            constraint=models.CheckConstraint(
                condition=models.Q(("model__in", ["tiered", "volume", "package"])), name="pricing_model_known"
            ),
        ),
        migrations.AddConstraint(
            model_name="pricing",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(
                        ("free_units__gte", 0),
                        ("model", "package"),
                        ("package_size__gt", 0),
                        ("package_size__isnull", False),
                    ),
                    models.Q(
                        models.Q(("model", "package"), _negated=True), ("free_units", 0), ("package_size__isnull", True)
                    ),
                    _connector="OR",
                ),
                name="packages_have_a_size",
                violation_error_message="Package pricing needs a package size. Other models have neither a package size nor free units.",
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="pricing",
            trigger=pgtrigger.compiler.Trigger(
                name="fixed_once_in_use",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="IF \n        EXISTS (SELECT FROM billing_lineversion WHERE pricing_id = OLD.id)\n        OR EXISTS (SELECT FROM billing_contractline line JOIN billing_contract contract ON contract.id = contract_id\n                   WHERE line.pricing_id = OLD.id AND contract.status <> 'draft')\n     THEN RAISE EXCEPTION 'A pricing structure in use cannot change.' USING ERRCODE = 'integrity_constraint_violation'; END IF; RETURN COALESCE(NEW, OLD);",
                    hash="e49689b0f4660eeb1d98051eaf50b8b6d80d9ae9",
                    operation="UPDATE",
                    pgid="pgtrigger_fixed_once_in_use_17083",
                    table="billing_pricing",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.AddConstraint(
            model_name="lineversion",
            constraint=models.UniqueConstraint(fields=("line", "number"), name="version_number_unique"),
        ),
        migrations.AddConstraint(
            model_name="lineversion",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("pricing__isnull", False), ("unit_price__isnull", True)),
                    models.Q(("pricing__isnull", True), ("unit_price__isnull", False)),
                    _connector="OR",
                ),
                name="version_has_one_price",
                violation_error_message="Give either a unit price or a pricing structure.",
            ),
        ),
        migrations.AddConstraint(
            model_name="lineversion",
            constraint=models.CheckConstraint(
                condition=models.Q(("discount_percent__range", (0, 100)), ("quantity__gte", 0)),
                name="version_price_in_range",
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="lineversion",
            trigger=pgtrigger.compiler.Trigger(
                name="never_changed",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot update or delete rows from % table', TG_TABLE_NAME;",
                    hash="1ae9c5225b89faeb70f984ec384aafd39a1cf5f4",
                    operation="UPDATE OR DELETE",
                    pgid="pgtrigger_never_changed_7c37c",
                    table="billing_lineversion",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.AddConstraint(
            model_name="pricingtier",
            constraint=models.UniqueConstraint(
                fields=("pricing", "up_to"), name="tier_bound_unique", nulls_distinct=False
            ),
        ),
        migrations.AddConstraint(
            model_name="pricingtier",
            constraint=models.CheckConstraint(
                condition=models.Q(("up_to__gt", 0), ("up_to__isnull", True), _connector="OR"),
                name="tier_bound_positive",
                violation_error_message="“Up to” must be above zero.",
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="pricingtier",
            trigger=pgtrigger.compiler.Trigger(
                name="fixed_once_in_use",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="IF \n        EXISTS (SELECT FROM billing_lineversion WHERE pricing_id = COALESCE(OLD.pricing_id, NEW.pricing_id))\n        OR EXISTS (SELECT FROM billing_contractline line JOIN billing_contract contract ON contract.id = contract_id\n                   WHERE line.pricing_id = COALESCE(OLD.pricing_id, NEW.pricing_id) AND contract.status <> 'draft')\n     THEN RAISE EXCEPTION 'A pricing structure in use cannot change.' USING ERRCODE = 'integrity_constraint_violation'; END IF; RETURN COALESCE(NEW, OLD);",
                    hash="e8c2496cc667ba4576290cee60096b4af58f9241",
                    operation="INSERT OR UPDATE OR DELETE",
                    pgid="pgtrigger_fixed_once_in_use_afbfe",
                    table="billing_pricingtier",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.AddIndex(
            model_name="contractline",
            index=models.Index(condition=models.Q(("pricing__isnull", False)), fields=["pricing"], name="line_pricing"),
        ),
        migrations.AddConstraint(
            model_name="contractline",
            constraint=models.UniqueConstraint(fields=("contract", "number"), name="line_number_unique"),
        ),
        migrations.AddConstraint(
            model_name="contractline",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("end_date__isnull", True),
                    (
                        "end_date__gte",
                        django.db.models.expressions.CombinedExpression(
                            models.F("start_date"), "-", models.Value(datetime.timedelta(days=1))
                        ),
                    ),
                    _connector="OR",
                ),
                name="line_ends_after_it_starts",
                violation_error_message="The end date is before the start date.",
            ),
        ),
        migrations.AddConstraint(
            model_name="contractline",
            constraint=models.CheckConstraint(
                condition=models.Q(("billing_type__in", ["recurring", "one_off", "usage"])), name="line_type_known"
            ),
        ),
        migrations.AddConstraint(
            model_name="contractline",
            constraint=models.CheckConstraint(
                condition=models.Q(("timing__in", ["advance", "arrears"])), name="line_timing_known"
            ),
        ),
        migrations.AddConstraint(
            model_name="contractline",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    (
                        "proration__in",
                        ["actual_days", "actual_days_remainder", "thirty_day_months", "whole_months", "none"],
                    )
                ),
                name="line_policy_known",
            ),
        ),
        migrations.AddConstraint(
            model_name="contractline",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("pricing__isnull", False), ("unit_price__isnull", True)),
                    models.Q(("pricing__isnull", True), ("unit_price__isnull", False)),
                    _connector="OR",
                ),
                name="line_has_one_price",
                violation_error_message="Give either a unit price or a pricing structure.",
            ),
        ),
        migrations.AddConstraint(
            model_name="contractline",
            constraint=models.CheckConstraint(
                condition=models.Q(("discount_percent__range", (0, 100)), ("quantity__gte", 0)),
                name="line_price_in_range",
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="contractline",
            trigger=pgtrigger.compiler.Trigger(
                name="fixed_once_active",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    condition="WHEN (ROW(OLD.contract_id, OLD.number, OLD.product_id, OLD.start_date, OLD.billed_elsewhere_through, OLD.quantity, OLD.unit_price, OLD.pricing_id, OLD.discount_percent, OLD.billing_type, OLD.billing_term, OLD.charge_term, OLD.billing_anchor, OLD.first_bill_date, OLD.timing) IS DISTINCT FROM ROW(NEW.contract_id, NEW.number, NEW.product_id, NEW.start_date, NEW.billed_elsewhere_through, NEW.quantity, NEW.unit_price, NEW.pricing_id, NEW.discount_percent, NEW.billing_type, NEW.billing_term, NEW.charge_term, NEW.billing_anchor, NEW.first_bill_date, NEW.timing))",
                    func="IF (SELECT status FROM billing_contract WHERE id = OLD.contract_id) <> 'draft' THEN RAISE EXCEPTION 'An active contract changes only through a change request.' USING ERRCODE = 'integrity_constraint_violation'; END IF; RETURN COALESCE(NEW, OLD);",
                    hash="cfa8e3751b151e6574e05c5a3bae04c0972462b3",
                    operation='UPDATE OF "contract_id", "number", "product_id", "start_date", "billed_elsewhere_through", "quantity", "unit_price", "pricing_id", "discount_percent", "billing_type", "billing_term", "charge_term", "billing_anchor", "first_bill_date", "timing"',
                    pgid="pgtrigger_fixed_once_active_7dd0e",
                    table="billing_contractline",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="contractline",
            trigger=pgtrigger.compiler.Trigger(
                name="kept_once_active",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="IF (SELECT status FROM billing_contract WHERE id = OLD.contract_id) <> 'draft' THEN RAISE EXCEPTION 'An active contract changes only through a change request.' USING ERRCODE = 'integrity_constraint_violation'; END IF; RETURN COALESCE(NEW, OLD);",
                    hash="a88e416409c3029439f995832b5a3a11010f3d2c",
                    operation="DELETE",
                    pgid="pgtrigger_kept_once_active_ee81e",
                    table="billing_contractline",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.AddConstraint(
            model_name="changeline",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("line__isnull", True), ("product__isnull", False)),
                    models.Q(("line__isnull", False), ("product__isnull", True)),
                    _connector="OR",
                ),
                name="changes_or_adds_a_line",
                violation_error_message="Choose the line to change, or the product to add.",
            ),
        ),
        migrations.AddConstraint(
            model_name="changeline",
            constraint=models.CheckConstraint(
                condition=models.Q(("unit_price__isnull", True), ("pricing__isnull", True), _connector="OR"),
                name="change_has_one_price",
                violation_error_message="Give a unit price or a pricing structure, not both.",
            ),
        ),
        migrations.AddConstraint(
            model_name="schedule",
            constraint=models.CheckConstraint(
                condition=models.Q(("period_end__gte", models.F("period_start"))), name="schedule_in_order"
            ),
        ),
        migrations.AddConstraint(
            model_name="taxrate",
            constraint=models.UniqueConstraint(fields=("tax_code", "valid_from"), name="one_tax_rate_a_day"),
        ),
        migrations.AddConstraint(
            model_name="taxrate",
            constraint=models.CheckConstraint(
                condition=models.Q(("rate__range", (0, 100))), name="tax_rate_is_a_percentage"
            ),
        ),
        migrations.AddConstraint(
            model_name="taxrate",
            constraint=models.CheckConstraint(
                condition=models.Q(("rate", 0), ("category__in", ["S", "L", "M"]), _connector="OR"),
                name="untaxed_category_has_no_rate",
                violation_error_message="This category charges no tax, so its rate must be 0.",
            ),
        ),
        migrations.AddConstraint(
            model_name="taxrate",
            constraint=models.CheckConstraint(
                condition=models.Q(("category__in", ["S", "Z", "E", "AE", "K", "G", "O", "L", "M"])),
                name="tax_category_known",
            ),
        ),
        migrations.AddIndex(
            model_name="usage",
            index=models.Index(fields=["line", "date"], name="usage_by_line"),
        ),
        migrations.AddConstraint(
            model_name="usage",
            constraint=models.UniqueConstraint(fields=("reference",), name="usage_counted_once"),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="usage",
            trigger=pgtrigger.compiler.Trigger(
                name="never_changed",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot update or delete rows from % table', TG_TABLE_NAME;",
                    hash="13c2155eeaebd62a7fb66bb30e45e9bc6d9b8440",
                    operation="UPDATE OR DELETE",
                    pgid="pgtrigger_never_changed_6893d",
                    table="billing_usage",
                    when="BEFORE",
                ),
            ),
        ),
    ]
