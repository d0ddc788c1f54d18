import django.contrib.postgres.fields
import django.core.validators
import django.db.models.deletion
import pgtrigger.compiler
import pgtrigger.migrations
from django.db import migrations, models

POSTED_AS = """
    UPDATE billing_openitem i SET company_reference = c.reference, account_reference = a.reference
    FROM billing_company c, billing_account a WHERE ledger_account <> '' AND c.id = company_id AND a.id = account_id
"""


class Migration(migrations.Migration):
    dependencies = [
        ("background", "0001_initial"),  # A trigger reads its runs.
        ("billing", "0021_search"),
    ]

    operations = [
        migrations.CreateModel(
            name="ClosedMonth",
            fields=[
                (
                    "company",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="closed_months",
                        to="billing.company",
                    ),
                ),
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("last_day", models.DateField()),
                ("run_id", models.UUIDField(null=True)),
                ("closed_at", models.DateTimeField(null=True)),
                ("closed_by", models.CharField(blank=True, max_length=150)),
                (
                    "company_reference",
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
                    ),
                ),
                ("company_currency", models.CharField(blank=True, max_length=3)),
                (
                    "rates",
                    models.JSONField(default=dict, help_text="For documents that froze none, by currencies and day."),
                ),
            ],
            options={
                "permissions": [("reopen_closedmonth", "Can reopen the latest closed month")],
                "default_permissions": ("view",),
            },
        ),
        migrations.CreateModel(
            name="ClosingPosting",
            fields=[
                (
                    "product",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="billing.product",
                    ),
                ),
                (
                    "month",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="billing.closedmonth",
                    ),
                ),
                ("currency", models.CharField(max_length=3)),
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "month_id",
                        "currency",
                        "product_id",
                        "kind",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                (
                    "product_reference",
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
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[("opening", "Opening"), ("deferred", "Deferred"), ("accrued", "Accrued")],
                        max_length=10,
                    ),
                ),
                ("debit_account", models.CharField(max_length=50)),
                ("credit_account", models.CharField(max_length=50)),
                ("amount", models.DecimalField(decimal_places=3, max_digits=32)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="ContractRevenue",
            fields=[
                (
                    "month",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="billing.closedmonth",
                    ),
                ),
                (
                    "contract",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="billing.contract",
                    ),
                ),
                ("currency", models.CharField(max_length=3)),
                ("billed", models.DecimalField(decimal_places=3, help_text="By the month's documents.", max_digits=32)),
                (
                    "brought_in",
                    models.DecimalField(
                        decimal_places=3, help_text="Billed elsewhere, and still to be earned.", max_digits=32
                    ),
                ),
                ("recognised", models.DecimalField(decimal_places=3, max_digits=32)),
                (
                    "to_earn",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.DecimalField(decimal_places=3, max_digits=32),
                        help_text="Of what is deferred, in each month that follows.",
                        size=None,
                    ),
                ),
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "month_id",
                        "currency",
                        "contract_id",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("balance", models.DecimalField(decimal_places=3, help_text="Billed less earned.", max_digits=32)),
                ("mrr", models.DecimalField(decimal_places=3, max_digits=32, verbose_name="MRR")),
                ("goes_on", models.BooleanField()),
                ("standings", models.JSONField(help_text="Of its lines, as calc.recognition.Standing has them.")),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="LateFact",
            fields=[
                (
                    "contract",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="billing.contract",
                    ),
                ),
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "closed_through", "contract_id", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("closed_through", models.DateField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="MrrChange",
            fields=[
                (
                    "month",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="billing.closedmonth",
                    ),
                ),
                (
                    "contract",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="billing.contract",
                    ),
                ),
                (
                    "account",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="billing.account",
                    ),
                ),
                ("currency", models.CharField(max_length=3)),
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "month_id",
                        "contract_id",
                        "last_day",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("last_day", models.DateField()),
                ("amount", models.DecimalField(decimal_places=3, max_digits=32)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="MrrMovement",
            fields=[
                (
                    "account",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="billing.account",
                    ),
                ),
                ("last_day", models.DateField()),
                ("currency", models.CharField(max_length=3)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("new", "New"),
                            ("expansion", "Expansion"),
                            ("contraction", "Contraction"),
                            ("churn", "Churn"),
                            ("reactivation", "Reactivation"),
                        ],
                        max_length=12,
                    ),
                ),
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "last_day",
                        "currency",
                        "kind",
                        "account_id",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("before", models.DecimalField(decimal_places=3, max_digits=32)),
                ("after", models.DecimalField(decimal_places=3, max_digits=32)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="MrrTotal",
            fields=[
                ("last_day", models.DateField()),
                ("currency", models.CharField(max_length=3)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("new", "New"),
                            ("expansion", "Expansion"),
                            ("contraction", "Contraction"),
                            ("churn", "Churn"),
                            ("reactivation", "Reactivation"),
                        ],
                        max_length=12,
                    ),
                ),
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "last_day", "currency", "kind", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("amount", models.DecimalField(decimal_places=3, max_digits=32)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="RevenueTotal",
            fields=[
                (
                    "month",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="billing.closedmonth",
                    ),
                ),
                ("currency", models.CharField(max_length=3)),
                ("billed", models.DecimalField(decimal_places=3, help_text="By the month's documents.", max_digits=32)),
                (
                    "brought_in",
                    models.DecimalField(
                        decimal_places=3, help_text="Billed elsewhere, and still to be earned.", max_digits=32
                    ),
                ),
                ("recognised", models.DecimalField(decimal_places=3, max_digits=32)),
                (
                    "to_earn",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.DecimalField(decimal_places=3, max_digits=32),
                        help_text="Of what is deferred, in each month that follows.",
                        size=None,
                    ),
                ),
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "month_id", "currency", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("deferred", models.DecimalField(decimal_places=3, max_digits=32)),
                ("accrued", models.DecimalField(decimal_places=3, max_digits=32)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="VatTotal",
            fields=[
                (
                    "month",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="billing.closedmonth",
                    ),
                ),
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("currency", models.CharField(max_length=3)),
                ("country", models.CharField(blank=True, max_length=2)),
                (
                    "code",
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
                    ),
                ),
                ("category", models.CharField(max_length=2)),
                (
                    "lacking",
                    models.CharField(
                        blank=True, help_text="The currency and day that have no exchange rate.", max_length=20
                    ),
                ),
                ("taxable", models.DecimalField(decimal_places=3, max_digits=32)),
                ("tax", models.DecimalField(decimal_places=3, max_digits=32)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        pgtrigger.migrations.RemoveTrigger(
            model_name="openitem",
            name="facts_stay",
        ),
        migrations.AddField(
            model_name="billingsettings",
            name="accrued_account",
            field=models.CharField(
                default="Accrued revenue", help_text="For what is earned and not yet billed.", max_length=50
            ),
        ),
        migrations.AddField(
            model_name="billingsettings",
            name="deferred_account",
            field=models.CharField(
                default="Deferred revenue", help_text="For what is billed and not yet earned.", max_length=50
            ),
        ),
        migrations.AddField(
            model_name="billingsettings",
            name="opening_account",
            field=models.CharField(
                default="Opening balances",
                help_text="For what another system billed and is still to be earned.",
                max_length=50,
            ),
        ),
        migrations.AddField(
            model_name="openitem",
            name="account_reference",
            field=models.CharField(
                blank=True,
                db_collation="C",
                db_default="",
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
        migrations.AddField(
            model_name="openitem",
            name="company_reference",
            field=models.CharField(
                blank=True,
                db_collation="C",
                db_default="",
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
        migrations.AddIndex(
            model_name="documentline",
            index=models.Index(
                condition=models.Q(("kind", "concession")), fields=["line", "period"], name="entry_concessions"
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="allocation",
            trigger=pgtrigger.compiler.Trigger(
                name="month_is_open",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        PERFORM pg_advisory_xact_lock_shared(27985248627813991);\n        IF EXISTS (SELECT FROM billing_closedmonth) THEN\n            IF EXISTS (WITH closed AS MATERIALIZED (\n    SELECT company_id, max(last_day) AS last_day FROM billing_closedmonth\n    WHERE closed_at IS NOT NULL OR EXISTS (SELECT FROM background_run WHERE id = run_id AND finished_at IS NULL)\n    GROUP BY company_id\n)\n                       SELECT FROM made dated WHERE date <= (SELECT max(last_day) FROM closed)\n                       AND date <= (SELECT last_day FROM closed WHERE closed.company_id = (SELECT company_id FROM billing_openitem WHERE id = debit_id)))\n            THEN RAISE EXCEPTION 'Nothing can be dated in a closed month.' USING ERRCODE = 'integrity_constraint_violation'; END IF;\n        END IF;\n     RETURN NULL;",
                    hash="1f24738a99694279bb8d17fe3f82d74ce49414c2",
                    level="STATEMENT",
                    operation="INSERT",
                    pgid="pgtrigger_month_is_open_9773d",
                    referencing="REFERENCING NEW TABLE AS made ",
                    table="billing_allocation",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="document",
            trigger=pgtrigger.compiler.Trigger(
                name="month_is_open",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        PERFORM pg_advisory_xact_lock_shared(27985248627813991);\n        IF EXISTS (SELECT FROM billing_closedmonth) THEN\n            IF EXISTS (WITH closed AS MATERIALIZED (\n    SELECT company_id, max(last_day) AS last_day FROM billing_closedmonth\n    WHERE closed_at IS NOT NULL OR EXISTS (SELECT FROM background_run WHERE id = run_id AND finished_at IS NULL)\n    GROUP BY company_id\n)\n                       SELECT FROM made dated WHERE date <= (SELECT max(last_day) FROM closed)\n                       AND date <= (SELECT last_day FROM closed WHERE closed.company_id = dated.company_id))\n            THEN RAISE EXCEPTION 'Nothing can be dated in a closed month.' USING ERRCODE = 'integrity_constraint_violation'; END IF;\n        END IF;\n     RETURN NULL;",
                    hash="3b73f40f9fed4cbd14fb844f255f8fff2784d126",
                    level="STATEMENT",
                    operation="INSERT",
                    pgid="pgtrigger_month_is_open_c802c",
                    referencing="REFERENCING NEW TABLE AS made ",
                    table="billing_document",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="document",
            trigger=pgtrigger.compiler.Trigger(
                name="month_stays_open",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    condition="WHEN (OLD.date <> NEW.date OR OLD.company_id <> NEW.company_id)",
                    func="\n        PERFORM pg_advisory_xact_lock_shared(27985248627813991);\n        IF EXISTS (SELECT FROM billing_closedmonth) THEN\n            IF EXISTS (WITH closed AS MATERIALIZED (\n    SELECT company_id, max(last_day) AS last_day FROM billing_closedmonth\n    WHERE closed_at IS NOT NULL OR EXISTS (SELECT FROM background_run WHERE id = run_id AND finished_at IS NULL)\n    GROUP BY company_id\n)\n                       SELECT FROM (SELECT NEW.date AS day, NEW.company_id) dated WHERE day <= (SELECT max(last_day) FROM closed)\n                       AND day <= (SELECT last_day FROM closed WHERE closed.company_id = dated.company_id))\n            THEN RAISE EXCEPTION 'Nothing can be dated in a closed month.' USING ERRCODE = 'integrity_constraint_violation'; END IF;\n        END IF;\n     RETURN NEW;",
                    hash="af42bbeaf6b713b1301536460144e8890854d309",
                    operation='UPDATE OF "date", "company_id"',
                    pgid="pgtrigger_month_stays_open_e94ec",
                    table="billing_document",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.RunSQL(POSTED_AS, migrations.RunSQL.noop),
        pgtrigger.migrations.AddTrigger(
            model_name="openitem",
            trigger=pgtrigger.compiler.Trigger(
                name="facts_stay",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func='RAISE EXCEPTION \'pgtrigger: Cannot update of "kind", "origin", "company_id", "account_id", "currency", "number", "document_id", "payment_id", "reverses_id", "date", "due_date", "total", "ledger_account", "receivable_account", "company_reference", "account_reference" rows from % table\', TG_TABLE_NAME;',
                    hash="32fc6bd5180e49b17f3f897121d61faed19d81f6",
                    operation='UPDATE OF "kind", "origin", "company_id", "account_id", "currency", "number", "document_id", "payment_id", "reverses_id", "date", "due_date", "total", "ledger_account", "receivable_account", "company_reference", "account_reference"',
                    pgid="pgtrigger_facts_stay_c7df0",
                    table="billing_openitem",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="openitem",
            trigger=pgtrigger.compiler.Trigger(
                name="month_is_open",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        PERFORM pg_advisory_xact_lock_shared(27985248627813991);\n        IF EXISTS (SELECT FROM billing_closedmonth) THEN\n            IF EXISTS (WITH closed AS MATERIALIZED (\n    SELECT company_id, max(last_day) AS last_day FROM billing_closedmonth\n    WHERE closed_at IS NOT NULL OR EXISTS (SELECT FROM background_run WHERE id = run_id AND finished_at IS NULL)\n    GROUP BY company_id\n)\n                       SELECT FROM made dated WHERE booked_on <= (SELECT max(last_day) FROM closed)\n                       AND booked_on <= (SELECT last_day FROM closed WHERE closed.company_id = dated.company_id))\n            THEN RAISE EXCEPTION 'Nothing can be dated in a closed month.' USING ERRCODE = 'integrity_constraint_violation'; END IF;\n        END IF;\n     RETURN NULL;",
                    hash="c6f299f14f6981dea6f6639dd7c80546ef2e7580",
                    level="STATEMENT",
                    operation="INSERT",
                    pgid="pgtrigger_month_is_open_3a4d7",
                    referencing="REFERENCING NEW TABLE AS made ",
                    table="billing_openitem",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="openitem",
            trigger=pgtrigger.compiler.Trigger(
                name="month_stays_open",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    condition="WHEN (OLD.booked_on <> NEW.booked_on OR OLD.company_id <> NEW.company_id)",
                    func="\n        PERFORM pg_advisory_xact_lock_shared(27985248627813991);\n        IF EXISTS (SELECT FROM billing_closedmonth) THEN\n            IF EXISTS (WITH closed AS MATERIALIZED (\n    SELECT company_id, max(last_day) AS last_day FROM billing_closedmonth\n    WHERE closed_at IS NOT NULL OR EXISTS (SELECT FROM background_run WHERE id = run_id AND finished_at IS NULL)\n    GROUP BY company_id\n)\n                       SELECT FROM (SELECT NEW.booked_on AS day, NEW.company_id) dated WHERE day <= (SELECT max(last_day) FROM closed)\n                       AND day <= (SELECT last_day FROM closed WHERE closed.company_id = dated.company_id))\n            THEN RAISE EXCEPTION 'Nothing can be dated in a closed month.' USING ERRCODE = 'integrity_constraint_violation'; END IF;\n        END IF;\n     RETURN NEW;",
                    hash="d2d04f41875ad213fb5d6d3c5fb0560d0cf3b724",
                    operation='UPDATE OF "booked_on", "company_id"',
                    pgid="pgtrigger_month_stays_open_7067f",
                    table="billing_openitem",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.AddConstraint(
            model_name="closedmonth",
            constraint=models.UniqueConstraint(fields=("company", "last_day"), name="month_closed_once"),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="closedmonth",
            trigger=pgtrigger.compiler.Trigger(
                name="only_the_latest_reopens",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    condition="WHEN (OLD.closed_at IS NOT NULL)",
                    func="\n            IF TG_OP = 'DELETE' OR NEW.closed_at IS NOT NULL\n               OR EXISTS (SELECT FROM billing_closedmonth WHERE company_id = OLD.company_id AND last_day > OLD.last_day)\n            THEN RAISE EXCEPTION 'A closed month cannot change.' USING ERRCODE = 'integrity_constraint_violation'; END IF;\n            RETURN NEW;\n        ",
                    hash="19318c8e5765b3a5ef8806a23eaa169536afa71f",
                    operation="UPDATE OR DELETE",
                    pgid="pgtrigger_only_the_latest_reopens_afa99",
                    table="billing_closedmonth",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="closingposting",
            trigger=pgtrigger.compiler.Trigger(
                name="not_added",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        IF EXISTS (SELECT FROM billing_closedmonth\n                   WHERE id = ANY (ARRAY(SELECT DISTINCT month_id FROM touched)) AND closed_at IS NOT NULL)\n        THEN RAISE EXCEPTION 'A closed month cannot change.' USING ERRCODE = 'integrity_constraint_violation'; END IF;\n     RETURN NULL;",
                    hash="2590fecc6d0d8126a9fc6c5a981e540b2d73b88b",
                    level="STATEMENT",
                    operation="INSERT",
                    pgid="pgtrigger_not_added_7ed3c",
                    referencing="REFERENCING NEW TABLE AS touched ",
                    table="billing_closingposting",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="closingposting",
            trigger=pgtrigger.compiler.Trigger(
                name="not_deleted",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        IF EXISTS (SELECT FROM billing_closedmonth\n                   WHERE id = ANY (ARRAY(SELECT DISTINCT month_id FROM touched)) AND closed_at IS NOT NULL)\n        THEN RAISE EXCEPTION 'A closed month cannot change.' USING ERRCODE = 'integrity_constraint_violation'; END IF;\n     RETURN NULL;",
                    hash="f2fd7dce2559a84dc11f6eb21d27bb903764cda5",
                    level="STATEMENT",
                    operation="DELETE",
                    pgid="pgtrigger_not_deleted_2ab9b",
                    referencing="REFERENCING OLD TABLE AS touched ",
                    table="billing_closingposting",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="closingposting",
            trigger=pgtrigger.compiler.Trigger(
                name="never_changed",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot update rows from % table', TG_TABLE_NAME;",
                    hash="db7554d5f4f4920e7317e56a0e2a0e9c0289e805",
                    operation="UPDATE",
                    pgid="pgtrigger_never_changed_11a96",
                    table="billing_closingposting",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.AddIndex(
            model_name="contractrevenue",
            index=models.Index(fields=["contract", "month"], name="revenue_of_contract"),
        ),
        migrations.AddIndex(
            model_name="contractrevenue",
            index=models.Index(
                condition=models.Q(("balance", 0), _negated=True),
                fields=["month", "currency", "balance"],
                name="revenue_balance",
            ),
        ),
        migrations.AddIndex(
            model_name="contractrevenue",
            index=models.Index(
                condition=models.Q(("brought_in", 0), _negated=True),
                fields=["month", "currency"],
                name="revenue_brought_in",
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="contractrevenue",
            trigger=pgtrigger.compiler.Trigger(
                name="not_added",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        IF EXISTS (SELECT FROM billing_closedmonth\n                   WHERE id = ANY (ARRAY(SELECT DISTINCT month_id FROM touched)) AND closed_at IS NOT NULL)\n        THEN RAISE EXCEPTION 'A closed month cannot change.' USING ERRCODE = 'integrity_constraint_violation'; END IF;\n     RETURN NULL;",
                    hash="2b3187e1657041606b64c48873c0331eaa904e7f",
                    level="STATEMENT",
                    operation="INSERT",
                    pgid="pgtrigger_not_added_3aa0a",
                    referencing="REFERENCING NEW TABLE AS touched ",
                    table="billing_contractrevenue",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="contractrevenue",
            trigger=pgtrigger.compiler.Trigger(
                name="not_deleted",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        IF EXISTS (SELECT FROM billing_closedmonth\n                   WHERE id = ANY (ARRAY(SELECT DISTINCT month_id FROM touched)) AND closed_at IS NOT NULL)\n        THEN RAISE EXCEPTION 'A closed month cannot change.' USING ERRCODE = 'integrity_constraint_violation'; END IF;\n     RETURN NULL;",
                    hash="376e59830f357bf29c0aa3f581f0d1bd5428a305",
                    level="STATEMENT",
                    operation="DELETE",
                    pgid="pgtrigger_not_deleted_317f7",
                    referencing="REFERENCING OLD TABLE AS touched ",
                    table="billing_contractrevenue",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="contractrevenue",
            trigger=pgtrigger.compiler.Trigger(
                name="never_changed",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot update rows from % table', TG_TABLE_NAME;",
                    hash="16982348c74ae0257a0125deec6526fee173ce3a",
                    operation="UPDATE",
                    pgid="pgtrigger_never_changed_cc7d7",
                    table="billing_contractrevenue",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.AddIndex(
            model_name="mrrchange",
            index=models.Index(fields=["account"], name="mrr_of_account"),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="mrrchange",
            trigger=pgtrigger.compiler.Trigger(
                name="not_added",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        IF EXISTS (SELECT FROM billing_closedmonth\n                   WHERE id = ANY (ARRAY(SELECT DISTINCT month_id FROM touched)) AND closed_at IS NOT NULL)\n        THEN RAISE EXCEPTION 'A closed month cannot change.' USING ERRCODE = 'integrity_constraint_violation'; END IF;\n     RETURN NULL;",
                    hash="bb4496141d4aa01147c9be0662742b471c7c7e83",
                    level="STATEMENT",
                    operation="INSERT",
                    pgid="pgtrigger_not_added_f250f",
                    referencing="REFERENCING NEW TABLE AS touched ",
                    table="billing_mrrchange",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="mrrchange",
            trigger=pgtrigger.compiler.Trigger(
                name="not_deleted",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        IF EXISTS (SELECT FROM billing_closedmonth\n                   WHERE id = ANY (ARRAY(SELECT DISTINCT month_id FROM touched)) AND closed_at IS NOT NULL)\n        THEN RAISE EXCEPTION 'A closed month cannot change.' USING ERRCODE = 'integrity_constraint_violation'; END IF;\n     RETURN NULL;",
                    hash="97471166386eec0e74889529f94fec1bdb21ce3e",
                    level="STATEMENT",
                    operation="DELETE",
                    pgid="pgtrigger_not_deleted_c5c8a",
                    referencing="REFERENCING OLD TABLE AS touched ",
                    table="billing_mrrchange",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="mrrchange",
            trigger=pgtrigger.compiler.Trigger(
                name="never_changed",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot update rows from % table', TG_TABLE_NAME;",
                    hash="755a491cefc786ab6e0b9ccf316bff35b3bcf54f",
                    operation="UPDATE",
                    pgid="pgtrigger_never_changed_28cf7",
                    table="billing_mrrchange",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="revenuetotal",
            trigger=pgtrigger.compiler.Trigger(
                name="not_added",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        IF EXISTS (SELECT FROM billing_closedmonth\n                   WHERE id = ANY (ARRAY(SELECT DISTINCT month_id FROM touched)) AND closed_at IS NOT NULL)\n        THEN RAISE EXCEPTION 'A closed month cannot change.' USING ERRCODE = 'integrity_constraint_violation'; END IF;\n     RETURN NULL;",
                    hash="856fa097ad5da7d063df2d26a092f0324f5adc3c",
                    level="STATEMENT",
                    operation="INSERT",
                    pgid="pgtrigger_not_added_b8bc4",
                    referencing="REFERENCING NEW TABLE AS touched ",
                    table="billing_revenuetotal",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="revenuetotal",
            trigger=pgtrigger.compiler.Trigger(
                name="not_deleted",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        IF EXISTS (SELECT FROM billing_closedmonth\n                   WHERE id = ANY (ARRAY(SELECT DISTINCT month_id FROM touched)) AND closed_at IS NOT NULL)\n        THEN RAISE EXCEPTION 'A closed month cannot change.' USING ERRCODE = 'integrity_constraint_violation'; END IF;\n     RETURN NULL;",
                    hash="017351a9fb229a9e52dd4f3c4407afbe6008e119",
                    level="STATEMENT",
                    operation="DELETE",
                    pgid="pgtrigger_not_deleted_6d187",
                    referencing="REFERENCING OLD TABLE AS touched ",
                    table="billing_revenuetotal",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="revenuetotal",
            trigger=pgtrigger.compiler.Trigger(
                name="never_changed",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot update rows from % table', TG_TABLE_NAME;",
                    hash="79653afade37ef560e5130097698327af770de87",
                    operation="UPDATE",
                    pgid="pgtrigger_never_changed_b7586",
                    table="billing_revenuetotal",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.AddIndex(
            model_name="vattotal",
            index=models.Index(fields=["month"], name="vat_of_month"),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="vattotal",
            trigger=pgtrigger.compiler.Trigger(
                name="not_added",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        IF EXISTS (SELECT FROM billing_closedmonth\n                   WHERE id = ANY (ARRAY(SELECT DISTINCT month_id FROM touched)) AND closed_at IS NOT NULL)\n        THEN RAISE EXCEPTION 'A closed month cannot change.' USING ERRCODE = 'integrity_constraint_violation'; END IF;\n     RETURN NULL;",
                    hash="caeee064c3da8d2a258ce569463fdf436edf1a51",
                    level="STATEMENT",
                    operation="INSERT",
                    pgid="pgtrigger_not_added_53526",
                    referencing="REFERENCING NEW TABLE AS touched ",
                    table="billing_vattotal",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="vattotal",
            trigger=pgtrigger.compiler.Trigger(
                name="not_deleted",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        IF EXISTS (SELECT FROM billing_closedmonth\n                   WHERE id = ANY (ARRAY(SELECT DISTINCT month_id FROM touched)) AND closed_at IS NOT NULL)\n        THEN RAISE EXCEPTION 'A closed month cannot change.' USING ERRCODE = 'integrity_constraint_violation'; END IF;\n     RETURN NULL;",
                    hash="d5f2b1c7afd2b63852fbd4f97a2942ef4cfb834c",
                    level="STATEMENT",
                    operation="DELETE",
                    pgid="pgtrigger_not_deleted_c66a4",
                    referencing="REFERENCING OLD TABLE AS touched ",
                    table="billing_vattotal",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="vattotal",
            trigger=pgtrigger.compiler.Trigger(
                name="never_changed",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot update rows from % table', TG_TABLE_NAME;",
                    hash="a1049d4c327c4acaa5c2638fb91118226fa1bbc2",
                    operation="UPDATE",
                    pgid="pgtrigger_never_changed_1b7e8",
                    table="billing_vattotal",
                    when="BEFORE",
                ),
            ),
        ),
    ]
