from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("background", "0001_initial")]

    operations = [
        migrations.RenameField("run", "user_name", "actor_name"),
        migrations.AddField("run", "actor_kind", models.CharField(blank=True, max_length=10)),
        migrations.AddField("routinerun", "actor_kind", models.CharField(blank=True, max_length=10)),
        migrations.AddField("routinerun", "actor_name", models.TextField(blank=True)),
        migrations.RunSQL(
            """
            UPDATE background_run SET actor_kind = CASE
                WHEN actor_name <> '' THEN 'user' WHEN routine_run_id IS NULL THEN 'command' ELSE 'routine' END;
            UPDATE background_routinerun SET actor_kind = 'user', actor_name = username
            FROM auth_user WHERE auth_user.id = user_id;
            SET CONSTRAINTS ALL IMMEDIATE
            """,
            migrations.RunSQL.noop,
        ),
    ]
