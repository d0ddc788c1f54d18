import django.db.models.deletion
import pgtrigger.compiler
import pgtrigger.migrations
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("billing", "0023_documents_by_date"),
    ]

    operations = [
        migrations.AddField(
            model_name="contract",
            name="late_usage",
            field=models.JSONField(editable=False, null=True),
        ),
        migrations.AlterField(
            model_name="document",
            name="series",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="documents",
                to="billing.numberseries",
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="numberseries",
            trigger=pgtrigger.compiler.Trigger(
                name="kept_once_used",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    condition='WHEN (OLD."issued" > 0)',
                    func="RAISE EXCEPTION 'pgtrigger: Cannot delete rows from % table', TG_TABLE_NAME;",
                    hash="e5764831da801106a41858bd838c77d59bf3a1cc",
                    operation="DELETE",
                    pgid="pgtrigger_kept_once_used_2780e",
                    table="billing_numberseries",
                    when="BEFORE",
                ),
            ),
        ),
    ]
