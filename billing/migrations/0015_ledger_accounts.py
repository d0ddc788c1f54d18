import django.db.models.deletion
import pgtrigger.compiler
import pgtrigger.migrations
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("billing", "0014_sales"),
    ]

    operations = [
        migrations.CreateModel(
            name="LedgerAccounts",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("receivable", models.CharField(max_length=50)),
                ("revenue", models.CharField(max_length=50)),
                ("tax", models.CharField(max_length=50)),
                ("products", models.JSONField(help_text="By id.")),
                ("tax_codes", models.JSONField(help_text="By code.")),
            ],
            options={
                "verbose_name_plural": "ledger accounts",
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="DailyTotal",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("figure", models.CharField(choices=[("billed", "Billed"), ("mrr", "MRR")], max_length=10)),
                ("currency", models.CharField(max_length=3)),
                ("day", models.DateField()),
                ("amount", models.DecimalField(decimal_places=3, max_digits=32)),
                (
                    "company",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="billing.company",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="ledgeraccounts",
            trigger=pgtrigger.compiler.Trigger(
                name="never_changed",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot update or delete rows from % table', TG_TABLE_NAME;",
                    hash="d0c746ad7cbe63e5409c729b32a4cec26bce883d",
                    operation="UPDATE OR DELETE",
                    pgid="pgtrigger_never_changed_d136d",
                    table="billing_ledgeraccounts",
                    when="BEFORE",
                ),
            ),
        ),
        # Stored documents get the row that the next migration makes. A default does that without rewriting them.
        migrations.AddField(
            model_name="document",
            name="ledger_accounts",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                default=1,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="billing.ledgeraccounts",
            ),
            preserve_default=False,
        ),
        migrations.AddIndex(
            model_name="dailytotal",
            index=models.Index(fields=["day"], name="daily_total_day"),
        ),
    ]
