from django.db import migrations

# Every bill run rewrites each contract and line. With room on its page, a new row version needs no index entries.
ROOMY = ["billing_contract", "billing_contractline"]


class Migration(migrations.Migration):
    dependencies = [("billing", "0001_initial")]

    operations = [
        *(
            migrations.RunSQL(f"ALTER TABLE {table} SET (fillfactor = 48)", f"ALTER TABLE {table} RESET (fillfactor)")
            for table in ROOMY
        ),
        # Totals are summed from an index alone only where vacuum has been, so have it follow each month's entries.
        migrations.RunSQL(
            "ALTER TABLE billing_documentline SET (autovacuum_vacuum_insert_scale_factor = 0.01)",
            "ALTER TABLE billing_documentline RESET (autovacuum_vacuum_insert_scale_factor)",
        ),
    ]
