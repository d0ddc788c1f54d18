import datetime
from decimal import Decimal

import django.core.validators
import django.db.models.deletion
import django.db.models.expressions
import django.db.models.functions.datetime
import pgtrigger.compiler
import pgtrigger.migrations
from django.db import migrations, models

import billing.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("billing", "0008_yearly_series"),
    ]

    operations = [
        migrations.CreateModel(
            name="Allocation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("amount", models.DecimalField(decimal_places=3, max_digits=24)),
                ("date", models.DateField()),
                ("at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("by", models.CharField(max_length=150)),
            ],
            options={
                "default_permissions": ("add", "view"),
            },
        ),
        migrations.CreateModel(
            name="BankStatement",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("bank_account", models.CharField(max_length=100)),
                (
                    "format",
                    models.CharField(
                        choices=[
                            ("camt.052", "camt.052"),
                            ("camt.053", "camt.053"),
                            ("camt.054", "camt.054"),
                            ("MT940", "MT940"),
                        ],
                        max_length=10,
                    ),
                ),
                ("name", models.CharField(blank=True, help_text="The bank's id for it.", max_length=100)),
                ("page", models.PositiveIntegerField(default=1)),
                ("currency", models.CharField(blank=True, max_length=3)),
                ("first_day", models.DateField(null=True)),
                ("last_day", models.DateField(null=True)),
                ("opening", models.DecimalField(decimal_places=3, max_digits=24, null=True)),
                ("closing", models.DecimalField(decimal_places=3, max_digits=24, null=True)),
                ("imported_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
            ],
            options={
                "default_permissions": ("view",),
            },
        ),
        migrations.CreateModel(
            name="Collection",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "reference",
                    models.CharField(db_collation="C", help_text="The file's and the batch's id.", max_length=20),
                ),
                ("scheme", models.CharField(choices=[("CORE", "CORE"), ("B2B", "B2B")], max_length=4)),
                ("date", models.DateField(verbose_name="collection date")),
                ("creditor", models.JSONField(help_text="The company as it was when the collection was made.")),
                ("created_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("run_id", models.UUIDField(null=True)),
                ("fetched_at", models.DateTimeField(null=True)),
                ("fetched_by", models.CharField(blank=True, max_length=150)),
            ],
            options={
                "default_permissions": ("change", "view"),
            },
        ),
        migrations.CreateModel(
            name="DirectDebit",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("position", models.PositiveIntegerField()),
                ("amount", models.DecimalField(decimal_places=3, max_digits=24)),
                (
                    "debtor",
                    models.JSONField(help_text="The account and its mandate as they were when the debit was made."),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("collected", "Collected"),
                            ("returned", "Returned"),
                            ("cancelled", "Cancelled"),
                        ],
                        db_default="pending",
                        max_length=10,
                    ),
                ),
                (
                    "stops_collection",
                    models.BooleanField(db_default=False, help_text="From its return until a clerk says otherwise."),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="DueTotal",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("currency", models.CharField(max_length=3)),
                ("due_date", models.DateField()),
                ("items", models.BigIntegerField()),
                ("amount", models.DecimalField(decimal_places=3, max_digits=32)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="OpenItem",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("invoice", "Invoice"),
                            ("credit_note", "Credit note"),
                            ("payment", "Payment"),
                            ("return", "Return"),
                            ("refund", "Refund"),
                            ("write_off", "Write-off"),
                            ("reversal", "Reversal"),
                        ],
                        max_length=12,
                    ),
                ),
                (
                    "origin",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("", "Here"),
                            ("earlier", "Completed before Tallyrun kept open items"),
                            ("imported", "From another system"),
                        ],
                        db_default="",
                        max_length=10,
                    ),
                ),
                ("currency", models.CharField(max_length=3, validators=[billing.models.fields.validate_currency])),
                (
                    "number",
                    models.CharField(
                        db_collation="C",
                        help_text="Of the document, or the payment's id.",
                        max_length=100,
                        validators=[
                            django.core.validators.RegexValidator(
                                "[\\x00-\\x1f\\x7f-\\x9f]",
                                "A reference cannot hold a line break, a tab or another control character.",
                                inverse_match=True,
                            )
                        ],
                    ),
                ),
                (
                    "key",
                    models.TextField(
                        db_collation="C", db_default="", help_text="A document's number as texts are searched."
                    ),
                ),
                (
                    "date",
                    models.DateField(
                        validators=[
                            django.core.validators.MinValueValidator(datetime.date(1900, 1, 1)),
                            django.core.validators.MaxValueValidator(datetime.date(2199, 12, 31)),
                        ]
                    ),
                ),
                (
                    "due_date",
                    models.DateField(
                        validators=[
                            django.core.validators.MinValueValidator(datetime.date(1900, 1, 1)),
                            django.core.validators.MaxValueValidator(datetime.date(2199, 12, 31)),
                        ]
                    ),
                ),
                ("booked_on", models.DateField(help_text="It counts, and is posted, from this day.")),
                (
                    "reopened_on",
                    models.DateField(help_text="The latest day on which an allocation was undone.", null=True),
                ),
                ("total", models.DecimalField(decimal_places=3, max_digits=24)),
                (
                    "elsewhere",
                    models.DecimalField(
                        db_default=0, decimal_places=3, max_digits=24, verbose_name="settled elsewhere"
                    ),
                ),
                ("open", models.DecimalField(decimal_places=3, max_digits=24)),
                ("ledger_account", models.CharField(blank=True, db_default="", max_length=50)),
                ("receivable_account", models.CharField(blank=True, db_default="", max_length=50)),
                ("held", models.BooleanField(db_default=False)),
                ("note", models.CharField(blank=True, db_default="", max_length=500)),
            ],
            options={
                "permissions": [("write_off_openitem", "Can write off what is open")],
                "default_permissions": ("add", "change", "view"),
            },
        ),
        migrations.CreateModel(
            name="PayerRule",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("iban", models.CharField(blank=True, max_length=42, verbose_name="IBAN")),
                ("payer", models.CharField(blank=True, help_text="The payer's whole name.", max_length=200)),
                (
                    "text",
                    models.CharField(blank=True, help_text="Words that the payment's text holds.", max_length=200),
                ),
            ],
            options={
                "default_permissions": ("add", "delete", "view"),
            },
        ),
        migrations.CreateModel(
            name="Payment",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "reference",
                    models.CharField(
                        db_collation="C",
                        max_length=100,
                        validators=[
                            django.core.validators.RegexValidator(
                                "[\\x00-\\x1f\\x7f-\\x9f]",
                                "A reference cannot hold a line break, a tab or another control character.",
                                inverse_match=True,
                            )
                        ],
                        verbose_name="payment id",
                    ),
                ),
                (
                    "date",
                    models.DateField(
                        validators=[
                            django.core.validators.MinValueValidator(datetime.date(1900, 1, 1)),
                            django.core.validators.MaxValueValidator(datetime.date(2199, 12, 31)),
                        ]
                    ),
                ),
                ("amount", models.DecimalField(decimal_places=3, max_digits=24)),
                ("currency", models.CharField(max_length=3, validators=[billing.models.fields.validate_currency])),
                (
                    "invoice",
                    models.CharField(
                        blank=True, help_text="The number of the invoice, or of several.", max_length=1000
                    ),
                ),
                ("text", models.CharField(blank=True, max_length=10000)),
                ("payer", models.CharField(blank=True, max_length=200)),
                ("payer_iban", models.CharField(blank=True, max_length=42, verbose_name="payer's IBAN")),
                (
                    "bank_references",
                    models.TextField(blank=True, help_text="The end-to-end id and the batch's, a line each."),
                ),
                (
                    "is_return",
                    models.BooleanField(default=False, help_text="The bank marked it as a return or a reversal."),
                ),
                ("entry_digest", models.BigIntegerField(null=True)),
                ("entry_amount", models.DecimalField(decimal_places=3, max_digits=24, null=True)),
                ("recorded_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                (
                    "status",
                    models.CharField(
                        choices=[("unmatched", "Waiting"), ("matched", "Matched"), ("ignored", "Not a customer's")],
                        db_default="unmatched",
                        max_length=10,
                    ),
                ),
                (
                    "reason",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("", "Match Payments has not looked at it yet."),
                            ("document", "Matched by the documents that it names."),
                            ("payer", "Matched by its payer."),
                            ("debit", "Matched as a direct debit."),
                            ("return", "Matched as a return."),
                            ("refund", "Matched as a refund."),
                            ("hand", "Decided by hand."),
                            ("rule", "A payer rule says that it is not a customer's."),
                            ("no_clue", "It names no invoice, and its payer is not known."),
                            ("unknown_invoice", "There is no such invoice in its company and currency."),
                            (
                                "nothing_open",
                                "All that it names is already paid, credited, written off or settled elsewhere.",
                            ),
                            ("ambiguous", "What it names could be more than one invoice."),
                            (
                                "slip",
                                "It names another customer's invoice, whose number is a slip away from one of the payer's.",
                            ),
                            (
                                "several_accounts",
                                "It names invoices of several accounts, and does not pay them exactly.",
                            ),
                            ("other_company", "It names an invoice of another company."),
                            ("which_company", "Its payer is known, but not which company it is for."),
                            ("other_currency", "Its payer has never been billed in this currency."),
                            ("lump_differs", "It names a collection, but its amount is not that of the debits."),
                            ("money_out", "It is money out, and names neither an invoice nor an account."),
                            (
                                "not_a_return",
                                "It is money out and names a document, but the bank has not marked it as a return.",
                            ),
                            (
                                "whose_refund",
                                "It is money out and names a credit, but the account that it went to is not known.",
                            ),
                            ("not_paid", "It takes back more than was paid for what it names."),
                            ("no_credit", "It refunds more than the account's credit."),
                            ("undone", "Its match was undone by hand, so it is left to a person."),
                        ],
                        db_default="",
                        max_length=20,
                    ),
                ),
            ],
            options={
                "default_permissions": ("add", "change", "view"),
            },
        ),
        migrations.RemoveConstraint(
            model_name="delivery",
            name="delivers_a_document_or_a_reminder",
        ),
        migrations.AddField(
            model_name="account",
            name="iban",
            field=models.CharField(
                blank=True,
                db_default="",
                default="",
                help_text="Payments from it are this account's.",
                max_length=42,
                verbose_name="IBAN",
            ),
        ),
        migrations.AddField(
            model_name="account",
            name="mandate",
            field=models.CharField(
                blank=True,
                db_default="",
                default="",
                help_text="The reference of its SEPA mandate. With one, euro invoices announce a direct debit.",
                max_length=35,
                validators=[
                    django.core.validators.RegexValidator(
                        "^[A-Za-z0-9+?:().,'-]+([ /][A-Za-z0-9+?:().,'-]+)*\\Z",
                        "A mandate reference holds only A to Z, digits and + ? : ( ) . , ' -, with single spaces or slashes between.",
                    )
                ],
            ),
        ),
        migrations.AddField(
            model_name="account",
            name="mandate_date",
            field=models.DateField(
                blank=True,
                null=True,
                validators=[
                    django.core.validators.MinValueValidator(datetime.date(1900, 1, 1)),
                    django.core.validators.MaxValueValidator(datetime.date(2199, 12, 31)),
                ],
                verbose_name="signed on",
            ),
        ),
        migrations.AddField(
            model_name="account",
            name="mandate_scheme",
            field=models.CharField(
                choices=[("CORE", "CORE"), ("B2B", "B2B")],
                db_default="CORE",
                default="CORE",
                max_length=4,
                verbose_name="scheme",
            ),
        ),
        migrations.AddField(
            model_name="billingsettings",
            name="bad_debt_account",
            field=models.CharField(default="Bad debts", help_text="For what is written off.", max_length=50),
        ),
        migrations.AddField(
            model_name="billingsettings",
            name="bank_account",
            field=models.CharField(default="Bank", help_text="For payments, returns and refunds.", max_length=50),
        ),
        migrations.AddField(
            model_name="billingsettings",
            name="payment_tolerance",
            field=models.DecimalField(
                decimal_places=3,
                default=Decimal("0"),
                help_text="If a payment leaves no more than this of an invoice, in its currency, that is written off.",
                max_digits=24,
                validators=[django.core.validators.MinValueValidator(0)],
            ),
        ),
        migrations.AddField(
            model_name="company",
            name="creditor_id",
            field=models.CharField(
                blank=True,
                db_default="",
                default="",
                help_text="For SEPA direct debits.",
                max_length=35,
                verbose_name="creditor ID",
            ),
        ),
        migrations.AddField(
            model_name="delivery",
            name="account",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="letters",
                to="billing.account",
            ),
        ),
        migrations.AddField(
            model_name="delivery",
            name="overdue",
            field=models.JSONField(
                help_text="Of a payment reminder: days overdue by open item. Else a statement.", null=True
            ),
        ),
        migrations.AddIndex(
            model_name="account",
            index=models.Index(condition=models.Q(("iban", ""), _negated=True), fields=["iban"], name="account_iban"),
        ),
        migrations.AddIndex(
            model_name="account",
            index=models.Index(
                condition=models.Q(("mandate", ""), _negated=True), fields=["id"], name="account_has_mandate"
            ),
        ),
        migrations.AddConstraint(
            model_name="delivery",
            constraint=models.UniqueConstraint(
                condition=models.Q(("account__isnull", False)),
                fields=("account", "attempt"),
                name="letter_attempted_once",
            ),
        ),
        migrations.AddConstraint(
            model_name="delivery",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("account", None), ("contract", None), ("document__isnull", False)),
                    models.Q(
                        ("account", None),
                        ("contract__isnull", False),
                        ("days_left__isnull", False),
                        ("document", None),
                        ("end_date__isnull", False),
                    ),
                    models.Q(("account__isnull", False), ("contract", None), ("document", None)),
                    _connector="OR",
                ),
                name="delivers_one_thing",
            ),
        ),
        migrations.AddField(
            model_name="allocation",
            name="reverses",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="reversals",
                to="billing.allocation",
            ),
        ),
        migrations.AddField(
            model_name="bankstatement",
            name="company",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="bank_statements", to="billing.company"
            ),
        ),
        migrations.AddField(
            model_name="collection",
            name="company",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="collections", to="billing.company"
            ),
        ),
        migrations.AddField(
            model_name="directdebit",
            name="account",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="debits",
                to="billing.account",
            ),
        ),
        migrations.AddField(
            model_name="directdebit",
            name="collection",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="debits",
                to="billing.collection",
            ),
        ),
        migrations.AddField(
            model_name="openitem",
            name="account",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="open_items",
                to="billing.account",
            ),
        ),
        migrations.AddField(
            model_name="openitem",
            name="company",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="open_items",
                to="billing.company",
            ),
        ),
        migrations.AddField(
            model_name="openitem",
            name="document",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="open_items",
                to="billing.document",
            ),
        ),
        migrations.AddField(
            model_name="openitem",
            name="reverses",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="reversals",
                to="billing.openitem",
            ),
        ),
        migrations.AddField(
            model_name="directdebit",
            name="item",
            field=models.ForeignKey(
                db_constraint=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="debits",
                to="billing.openitem",
            ),
        ),
        migrations.AddField(
            model_name="allocation",
            name="cause",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="billing.openitem",
            ),
        ),
        migrations.AddField(
            model_name="allocation",
            name="credit",
            field=models.ForeignKey(
                db_constraint=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="used_for",
                to="billing.openitem",
            ),
        ),
        migrations.AddField(
            model_name="allocation",
            name="debit",
            field=models.ForeignKey(
                db_constraint=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="credited_by",
                to="billing.openitem",
            ),
        ),
        migrations.AddField(
            model_name="payerrule",
            name="account",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="payer_rules", to="billing.account"
            ),
        ),
        migrations.AddField(
            model_name="payment",
            name="account",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="billing.account",
            ),
        ),
        migrations.AddField(
            model_name="payment",
            name="company",
            field=models.ForeignKey(
                blank=True,
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="payments",
                to="billing.company",
            ),
        ),
        migrations.AddField(
            model_name="payment",
            name="named_account",
            field=models.ForeignKey(
                blank=True,
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="billing.account",
                verbose_name="account",
            ),
        ),
        migrations.AddField(
            model_name="payment",
            name="statement",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="payments",
                to="billing.bankstatement",
            ),
        ),
        migrations.AddField(
            model_name="openitem",
            name="payment",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="open_items",
                to="billing.payment",
            ),
        ),
        migrations.AddField(
            model_name="directdebit",
            name="collected_by",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="billing.payment",
            ),
        ),
        migrations.AddField(
            model_name="directdebit",
            name="returned_by",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="billing.payment",
            ),
        ),
        migrations.AddIndex(
            model_name="bankstatement",
            index=models.Index(fields=["bank_account", "last_day"], name="statement_by_account"),
        ),
        migrations.AddConstraint(
            model_name="collection",
            constraint=models.UniqueConstraint(fields=("reference",), name="collection_reference_unique"),
        ),
        migrations.AddIndex(
            model_name="allocation",
            index=models.Index(fields=["date"], name="allocation_date"),
        ),
        migrations.AddIndex(
            model_name="allocation",
            index=models.Index(condition=models.Q(("cause__isnull", False)), fields=["cause"], name="allocation_cause"),
        ),
        migrations.AddConstraint(
            model_name="allocation",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("amount__gt", 0), ("reverses__isnull", True)),
                    models.Q(("amount__lt", 0), ("reverses__isnull", False)),
                    _connector="OR",
                ),
                name="negative_allocations_reverse",
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="allocation",
            trigger=pgtrigger.compiler.Trigger(
                name="never_changed",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot update or delete rows from % table', TG_TABLE_NAME;",
                    hash="08df01bc128d06f987ab27158dd9d529818f5ab4",
                    operation="UPDATE OR DELETE",
                    pgid="pgtrigger_never_changed_f2332",
                    table="billing_allocation",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="allocation",
            trigger=pgtrigger.compiler.Trigger(
                name="settles",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        IF EXISTS (SELECT FROM made WHERE NOT EXISTS (\n            SELECT FROM billing_openitem d, billing_openitem c\n            WHERE d.id = debit_id AND c.id = credit_id AND d.total > 0 AND c.total < 0\n              AND (d.company_id, d.account_id, d.currency) = (c.company_id, c.account_id, c.currency)\n              AND made.date >= GREATEST(d.date, c.date) OFFSET 0))\n        THEN RAISE EXCEPTION 'An allocation joins a debit and a credit of one company, account and currency.' USING ERRCODE = 'integrity_constraint_violation'; END IF;\n\n        UPDATE billing_openitem item SET open = open - moved.amount, reopened_on = GREATEST(reopened_on, moved.day)\n        FROM (SELECT id, sum(side.amount) AS amount, max(date) FILTER (WHERE made.amount < 0) AS day\n              FROM (SELECT debit_id, credit_id, amount, date FROM made) made,\n                   LATERAL (VALUES (debit_id, amount), (credit_id, -amount)) side (id, amount)\n              GROUP BY id) moved\n        WHERE item.id = moved.id;\n\n        IF EXISTS (SELECT FROM made WHERE amount < 0 AND NOT EXISTS (\n            SELECT FROM billing_allocation undone\n            WHERE undone.id = made.reverses_id AND (debit_id, credit_id) = (made.debit_id, made.credit_id)\n              AND undone.date <= made.date AND undone.amount >= (\n                  SELECT -sum(amount) FROM billing_allocation WHERE debit_id = undone.debit_id\n                  AND reverses_id = undone.id) OFFSET 0))\n        THEN RAISE EXCEPTION 'No more can be undone than was allocated.' USING ERRCODE = 'integrity_constraint_violation'; END IF;\n     RETURN NULL;",
                    hash="520fdc4f14e3428efaf895582515bf4e3eb42629",
                    level="STATEMENT",
                    operation="INSERT",
                    pgid="pgtrigger_settles_21979",
                    referencing="REFERENCING NEW TABLE AS made ",
                    table="billing_allocation",
                    when="AFTER",
                ),
            ),
        ),
        migrations.AddConstraint(
            model_name="payerrule",
            constraint=models.UniqueConstraint(
                fields=("iban", "payer", "text", "account"), name="payer_rule_once", nulls_distinct=False
            ),
        ),
        migrations.AddConstraint(
            model_name="payerrule",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("account", None), models.Q(("iban", ""), ("payer", ""), ("text", ""), _negated=True)),
                    models.Q(("payer", ""), ("text", ""), models.Q(("iban", ""), _negated=True)),
                    _connector="OR",
                ),
                name="payer_rule_has_a_test",
            ),
        ),
        migrations.AddIndex(
            model_name="payment",
            index=models.Index(fields=["date"], name="payment_date"),
        ),
        migrations.AddIndex(
            model_name="payment",
            index=models.Index(
                condition=models.Q(("status", "matched"), _negated=True),
                fields=["status", "id"],
                name="payment_not_matched",
            ),
        ),
        migrations.AddIndex(
            model_name="payment",
            index=models.Index(
                condition=models.Q(("named_account__isnull", False)), fields=["named_account"], name="payment_named"
            ),
        ),
        migrations.AddConstraint(
            model_name="payment",
            constraint=models.UniqueConstraint(fields=("reference",), name="payment_counted_once"),
        ),
        migrations.AddConstraint(
            model_name="payment",
            constraint=models.CheckConstraint(
                condition=models.Q(models.Q(("amount", 0), _negated=True), models.Q(("reference", ""), _negated=True)),
                name="payment_is_something",
            ),
        ),
        migrations.AddConstraint(
            model_name="payment",
            constraint=models.CheckConstraint(
                condition=models.Q(("status__in", ["unmatched", "matched", "ignored"])), name="payment_status_known"
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="payment",
            trigger=pgtrigger.compiler.Trigger(
                name="never_deleted",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot delete rows from % table', TG_TABLE_NAME;",
                    hash="30bf546a364f9675e0c57abe78af72c0d73f5368",
                    operation="DELETE",
                    pgid="pgtrigger_never_deleted_3cd1e",
                    table="billing_payment",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="payment",
            trigger=pgtrigger.compiler.Trigger(
                name="facts_stay",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func='RAISE EXCEPTION \'pgtrigger: Cannot update of "reference", "date", "amount", "currency", "text" rows from % table\', TG_TABLE_NAME;',
                    hash="da6fb2c14240fea8a56ff15d14543853ce4af2e5",
                    operation='UPDATE OF "reference", "date", "amount", "currency", "text"',
                    pgid="pgtrigger_facts_stay_8e4bf",
                    table="billing_payment",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.AddIndex(
            model_name="openitem",
            index=models.Index(
                models.F("account"),
                models.ExpressionWrapper(models.Q(("open", 0), _negated=True), models.BooleanField()),
                name="item_of_account",
            ),
        ),
        migrations.AddIndex(
            model_name="openitem",
            index=models.Index(condition=models.Q(("key", ""), _negated=True), fields=["key"], name="item_key"),
        ),
        migrations.AddIndex(
            model_name="openitem",
            index=models.Index(condition=models.Q(("open__gt", 0)), fields=["due_date"], name="item_due"),
        ),
        migrations.AddIndex(
            model_name="openitem",
            index=models.Index(condition=models.Q(("open", 0), _negated=True), fields=["open"], name="item_open"),
        ),
        migrations.AddIndex(
            model_name="openitem",
            index=models.Index(
                condition=models.Q(("payment__isnull", False)), fields=["payment"], name="item_of_payment"
            ),
        ),
        migrations.AddIndex(
            model_name="openitem",
            index=models.Index(
                condition=models.Q(("ledger_account", ""), _negated=True), fields=["booked_on"], name="item_posted"
            ),
        ),
        migrations.AddIndex(
            model_name="openitem",
            index=models.Index(
                condition=models.Q(
                    models.Q(("open", 0), _negated=True),
                    models.Q(("held", True), models.Q(("open", models.F("total")), _negated=True), _connector="OR"),
                ),
                fields=["id"],
                name="item_held_or_part_paid",
            ),
        ),
        migrations.AddConstraint(
            model_name="openitem",
            constraint=models.UniqueConstraint(
                condition=models.Q(("document__isnull", False)), fields=("document",), name="one_item_each"
            ),
        ),
        migrations.AddConstraint(
            model_name="openitem",
            constraint=models.UniqueConstraint(
                condition=models.Q(("reverses__isnull", False)), fields=("reverses",), name="reversed_once"
            ),
        ),
        migrations.AddConstraint(
            model_name="openitem",
            constraint=models.UniqueConstraint(
                condition=models.Q(("origin", "imported")), fields=("company", "number"), name="item_imported_once"
            ),
        ),
        migrations.AddConstraint(
            model_name="openitem",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(
                        ("elsewhere__gte", 0),
                        ("open__gte", 0),
                        (
                            "total__gte",
                            django.db.models.expressions.CombinedExpression(
                                models.F("open"), "+", models.F("elsewhere")
                            ),
                        ),
                    ),
                    models.Q(
                        ("elsewhere__lte", 0),
                        ("open__lte", 0),
                        (
                            "total__lte",
                            django.db.models.expressions.CombinedExpression(
                                models.F("open"), "+", models.F("elsewhere")
                            ),
                        ),
                    ),
                    _connector="OR",
                ),
                name="not_over_allocated",
            ),
        ),
        migrations.AddConstraint(
            model_name="openitem",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("kind__in", ["invoice", "credit_note", "payment", "return", "refund", "write_off", "reversal"])
                ),
                name="item_kind_known",
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="openitem",
            trigger=pgtrigger.compiler.Trigger(
                name="never_deleted",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot delete rows from % table', TG_TABLE_NAME;",
                    hash="2304af782390e93dbae99cce604eeed13084c3e6",
                    operation="DELETE",
                    pgid="pgtrigger_never_deleted_75860",
                    table="billing_openitem",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="openitem",
            trigger=pgtrigger.compiler.Trigger(
                name="facts_stay",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func='RAISE EXCEPTION \'pgtrigger: Cannot update of "kind", "origin", "company_id", "account_id", "currency", "number", "document_id", "payment_id", "reverses_id", "date", "due_date", "total", "ledger_account", "receivable_account" rows from % table\', TG_TABLE_NAME;',
                    hash="3cb95ba49d08c600b18795b37cbe65600a772ce9",
                    operation='UPDATE OF "kind", "origin", "company_id", "account_id", "currency", "number", "document_id", "payment_id", "reverses_id", "date", "due_date", "total", "ledger_account", "receivable_account"',
                    pgid="pgtrigger_facts_stay_c7df0",
                    table="billing_openitem",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="openitem",
            trigger=pgtrigger.compiler.Trigger(
                name="posting_stays",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    condition="WHEN (OLD.ledger_account <> '' AND NEW.booked_on <> OLD.booked_on)",
                    func="RAISE EXCEPTION 'A posting keeps its date.' USING ERRCODE = 'integrity_constraint_violation';",
                    hash="e4f0e26d19977ca895fe843e079f52e1ea4b7047",
                    operation='UPDATE OF "booked_on"',
                    pgid="pgtrigger_posting_stays_ccab6",
                    table="billing_openitem",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="openitem",
            trigger=pgtrigger.compiler.Trigger(
                name="starts_open",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    condition="WHEN (NEW.open + NEW.elsewhere <> NEW.total)",
                    func="RAISE EXCEPTION 'What is open changes only by an allocation.' USING ERRCODE = 'integrity_constraint_violation';",
                    hash="7585f9f7e747cb95b07a103aa06b22873204f4b0",
                    operation="INSERT",
                    pgid="pgtrigger_starts_open_8e8f1",
                    table="billing_openitem",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="openitem",
            trigger=pgtrigger.compiler.Trigger(
                name="follows_allocations",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    condition="WHEN (pg_trigger_depth() = 0 AND NEW.open + NEW.elsewhere <> OLD.open + OLD.elsewhere)",
                    func="RAISE EXCEPTION 'What is open changes only by an allocation.' USING ERRCODE = 'integrity_constraint_violation';",
                    hash="e0c0430f74d045c60002215bcc413ef84d525325",
                    operation='UPDATE OF "open", "elsewhere"',
                    pgid="pgtrigger_follows_allocations_c4c90",
                    table="billing_openitem",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="openitem",
            trigger=pgtrigger.compiler.Trigger(
                name="counted",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        INSERT INTO billing_duetotal (currency, due_date, items, amount)\n        SELECT currency, due_date, sum(items), sum(amount) FROM (SELECT currency, due_date, 1 AS items, open AS amount FROM fresh WHERE open > 0) moved\n        GROUP BY 1, 2 HAVING sum(items) <> 0 OR sum(amount) <> 0;\n     RETURN NULL;",
                    hash="a5de63e7c379212bab4f2429a266a6213d37d9a9",
                    level="STATEMENT",
                    operation="INSERT",
                    pgid="pgtrigger_counted_3fbcc",
                    referencing="REFERENCING NEW TABLE AS fresh ",
                    table="billing_openitem",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="openitem",
            trigger=pgtrigger.compiler.Trigger(
                name="counted_again",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        INSERT INTO billing_duetotal (currency, due_date, items, amount)\n        SELECT currency, due_date, sum(items), sum(amount) FROM (SELECT currency, due_date, 1 AS items, open AS amount FROM fresh WHERE open > 0 UNION ALL SELECT currency, due_date, -1, -open FROM stale WHERE open > 0) moved\n        GROUP BY 1, 2 HAVING sum(items) <> 0 OR sum(amount) <> 0;\n     RETURN NULL;",
                    hash="5efb97c78e5c0a0790a485756bf1e4117b48aa89",
                    level="STATEMENT",
                    operation="UPDATE",
                    pgid="pgtrigger_counted_again_9187b",
                    referencing="REFERENCING OLD TABLE AS stale  NEW TABLE AS fresh ",
                    table="billing_openitem",
                    when="AFTER",
                ),
            ),
        ),
        migrations.AddIndex(
            model_name="directdebit",
            index=models.Index(
                condition=models.Q(("stops_collection", True)), fields=["account"], name="debit_stops_collection"
            ),
        ),
        migrations.AddIndex(
            model_name="directdebit",
            index=models.Index(condition=models.Q(("status", "pending")), fields=["collection"], name="debit_pending"),
        ),
        migrations.AddConstraint(
            model_name="directdebit",
            constraint=models.UniqueConstraint(fields=("collection", "position"), name="debit_position_unique"),
        ),
        migrations.AddConstraint(
            model_name="directdebit",
            constraint=models.UniqueConstraint(
                condition=models.Q(("status", "pending")), fields=("item",), name="in_one_collection"
            ),
        ),
        migrations.AddConstraint(
            model_name="directdebit",
            constraint=models.CheckConstraint(condition=models.Q(("amount__gt", 0)), name="debit_is_positive"),
        ),
        migrations.AddConstraint(
            model_name="directdebit",
            constraint=models.CheckConstraint(
                condition=models.Q(("status__in", ["pending", "collected", "returned", "cancelled"])),
                name="debit_status_known",
            ),
        ),
    ]
