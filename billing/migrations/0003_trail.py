"""Contracts' events become the trail of everything, and take in what other tables knew of who did what."""

from typing import Any

import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models

WHO = "CASE WHEN {0} = '' THEN '' ELSE 'user' END, {0}"
FILL = f"""
    UPDATE billing_contractevent e
    SET actor_kind = CASE WHEN actor_name = '' THEN '' ELSE 'user' END, action = 'noted',
        subject = CASE WHEN found.request IS NULL THEN 'contract' ELSE 'change_request' END,
        record_id = COALESCE(found.request::bigint, e.contract_id),
        record = COALESCE('Change request ' || found.request, found.reference)
    FROM (SELECT e.id, reference, substring(what FROM '^Change request ([0-9]+) ') AS request
          FROM billing_contractevent e JOIN billing_contract c ON c.id = contract_id) found
    WHERE found.id = e.id;

    UPDATE billing_changerequest r SET ready_at = CASE WHEN status <> 'draft' THEN now() END, editors = ARRAY(
        SELECT actor_name FROM billing_contractevent
        WHERE contract_id = r.contract_id AND subject = 'change_request' AND record_id = r.id AND actor_name <> ''
          AND what ~ '^Change request [0-9]+ (created|edited|made ready)'
        UNION SELECT prepared_by WHERE prepared_by <> '');

    INSERT INTO billing_contractevent (at, actor_kind, actor_name, subject, action, record_id, record, what)
    SELECT action_time, 'user', username,
           CASE model WHEN 'taxcode' THEN 'tax_code' WHEN 'numberseries' THEN 'number_series'
                      WHEN 'billingsettings' THEN 'billing_settings' ELSE model END,
           (ARRAY['created', 'edited', 'deleted'])[action_flag], object_id::bigint, object_repr, change_message
    FROM django_admin_log log
    JOIN auth_user ON auth_user.id = user_id JOIN django_content_type kind ON kind.id = content_type_id
    WHERE app_label = 'billing' AND (model NOT IN ('contract', 'changerequest', 'usage') OR action_flag = 3)
    ORDER BY log.id;

    INSERT INTO billing_contractevent (at, actor_kind, actor_name, run_id, subject, action, record, record_ids)
    SELECT created_at, {WHO.format("created_by")}, created_run, 'document', 'drafted', '', array_agg(id ORDER BY id)
    FROM billing_document GROUP BY created_at, created_by, created_run
    UNION ALL
    SELECT closed_at, {WHO.format("closed_by")}, closed_run, 'document',
           CASE status WHEN 'complete' THEN 'completed' ELSE 'discarded' END, '', array_agg(id ORDER BY id)
    FROM billing_document WHERE status <> 'draft' GROUP BY closed_at, closed_by, closed_run, status
    ORDER BY 1;

    UPDATE auth_permission SET codename = 'view_event', name = 'Can view event' WHERE codename = 'view_contractevent';
    SET CONSTRAINTS ALL IMMEDIATE
"""


def drop_stale_permissions(apps: Any, schema_editor: Any) -> None:
    apps.get_model("auth", "Permission").objects.filter(codename__endswith="_contractevent").delete()


class Migration(migrations.Migration):
    dependencies = [
        ("billing", "0002_storage"),
        ("admin", "0003_logentry_add_action_flag_choices"),
        ("auth", "0012_alter_user_first_name_max_length"),
        ("contenttypes", "0002_remove_content_type_name"),
    ]

    operations = [
        migrations.AlterModelTable("contractevent", "billing_contractevent"),
        migrations.RenameModel("ContractEvent", "Event"),
        migrations.AlterModelOptions("event", {"default_permissions": ("view",)}),
        migrations.RenameField("event", "by", "actor_name"),
        migrations.AlterField(
            "event",
            "what",
            models.TextField(blank=True, db_column="what", db_default="", help_text="Release 0.1 stored sentences."),
        ),
        migrations.RenameField("event", "what", "text"),
        migrations.AlterField(
            "event",
            "contract",
            models.ForeignKey(
                db_constraint=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="events",
                to="billing.contract",
            ),
        ),
        migrations.AddField("event", "actor_kind", models.CharField(blank=True, max_length=10)),
        migrations.AddField("event", "subject", models.CharField(default="", max_length=30), preserve_default=False),
        migrations.AddField("event", "action", models.CharField(default="", max_length=30), preserve_default=False),
        migrations.AddField("event", "record_id", models.BigIntegerField(null=True)),
        migrations.AddField(
            "event", "record", models.TextField(blank=True, help_text="What the record was called then.")
        ),
        migrations.AddField(
            "event",
            "record_ids",
            django.contrib.postgres.fields.ArrayField(models.BigIntegerField(), null=True, size=None),
        ),
        migrations.AddField("event", "old", models.JSONField(null=True)),
        migrations.AddField("event", "new", models.JSONField(null=True)),
        migrations.AddField(
            "changerequest",
            "editors",
            django.contrib.postgres.fields.ArrayField(
                models.CharField(max_length=150), default=list, editable=False, size=None
            ),
        ),
        migrations.AddField("changerequest", "ready_at", models.DateTimeField(editable=False, null=True)),
        migrations.RunSQL(FILL),
        migrations.RunPython(drop_stale_permissions),
    ]
