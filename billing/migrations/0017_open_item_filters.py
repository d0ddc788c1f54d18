from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("billing", "0016_stored_totals"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="openitem",
            index=models.Index(
                condition=models.Q(("open", 0), ("total__gt", models.F("elsewhere"))),
                fields=["id"],
                name="item_settled_here",
            ),
        ),
        migrations.AddIndex(
            model_name="openitem",
            index=models.Index(
                condition=models.Q(("elsewhere", 0), _negated=True), fields=["id"], name="item_settled_elsewhere"
            ),
        ),
        migrations.AddIndex(
            model_name="openitem",
            index=models.Index(
                condition=models.Q(("open__gt", 0), ("payment__isnull", False)), fields=["id"], name="item_paid_back"
            ),
        ),
    ]
