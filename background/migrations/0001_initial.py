import uuid

import django.core.serializers.json
import django.core.validators
import django.db.models.deletion
import django.db.models.expressions
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import background.models.routines
import background.models.settings
import background.naming


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Cluster",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("host", models.TextField()),
                ("pid", models.IntegerField()),
                ("workers", models.PositiveIntegerField()),
                (
                    "backend_pid",
                    models.IntegerField(help_text="The supervisor's database session, which ends when it does."),
                ),
                ("seen_at", models.DateTimeField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="SettingChange",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                ("who", models.TextField()),
                ("subject", models.TextField()),
                ("setting", models.TextField()),
                ("before", models.TextField(blank=True)),
                ("after", models.TextField(blank=True)),
            ],
            options={
                "ordering": ["-id"],
                "default_permissions": ("view",),
            },
        ),
        migrations.CreateModel(
            name="Limits",
            fields=[
                ("id", models.PositiveSmallIntegerField(default=1, editable=False, primary_key=True, serialize=False)),
                (
                    "concurrent_runs",
                    models.PositiveSmallIntegerField(
                        default=5,
                        help_text="Runs at work at one time. Later ones hold.",
                        validators=[django.core.validators.MinValueValidator(1)],
                    ),
                ),
                (
                    "parallel_chains",
                    models.PositiveSmallIntegerField(
                        default=8,
                        help_text="Chains of one run in flight at one time.",
                        validators=[django.core.validators.MinValueValidator(1)],
                    ),
                ),
                (
                    "max_records",
                    models.PositiveBigIntegerField(
                        default=50000000,
                        help_text="A run that selects more fails before it does anything.",
                        validators=[django.core.validators.MinValueValidator(1)],
                    ),
                ),
                (
                    "time_limit",
                    models.PositiveIntegerField(
                        default=120,
                        help_text="Seconds that one chunk may take before it counts as hung.",
                        validators=[django.core.validators.MinValueValidator(1)],
                    ),
                ),
                (
                    "log_days",
                    models.PositiveIntegerField(
                        default=90,
                        help_text="Days for which a run's log is kept, and its retry is on offer.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(36500),
                        ],
                    ),
                ),
            ],
            options={
                "verbose_name": "limits",
                "verbose_name_plural": "limits",
                "default_permissions": ("view", "change"),
                "constraints": [models.CheckConstraint(condition=models.Q(("id", 1)), name="limits_one_row")],
            },
        ),
        migrations.CreateModel(
            name="ProcessSettings",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("process", models.CharField(editable=False, max_length=90, unique=True)),
                (
                    "enabled",
                    models.BooleanField(
                        default=True, help_text="A process that is off is refused, and routines skip it."
                    ),
                ),
                (
                    "mode",
                    models.CharField(
                        choices=[("batch", "Batch"), ("queueable", "Queueable")],
                        help_text="Batch works through one chain in order; queueable runs many at once.",
                        max_length=10,
                    ),
                ),
                (
                    "scope_size",
                    models.PositiveIntegerField(
                        help_text="Records per transaction.", validators=[django.core.validators.MinValueValidator(1)]
                    ),
                ),
                (
                    "queue_size",
                    models.PositiveIntegerField(
                        help_text="Records per chain in queueable mode: a lower value makes more chains.",
                        validators=[django.core.validators.MinValueValidator(1)],
                    ),
                ),
                (
                    "name_template",
                    models.CharField(
                        blank=True,
                        help_text="Names each run, as in “Billing {date} {time}”. A used name is refused.",
                        max_length=100,
                        validators=[background.naming.validate_template],
                    ),
                ),
                (
                    "notify",
                    models.CharField(
                        choices=[("never", "Never"), ("errors", "On errors"), ("always", "Always")],
                        default="never",
                        help_text="To whoever started the run.",
                        max_length=10,
                        verbose_name="e-mail a summary",
                    ),
                ),
                (
                    "recipients",
                    models.CharField(
                        blank=True,
                        help_text="More addresses for the summary, separated by commas.",
                        max_length=1000,
                        validators=[background.models.settings.validate_addresses],
                    ),
                ),
            ],
            options={
                "verbose_name": "background setting",
                "ordering": ["process"],
                "default_permissions": ("view", "change"),
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("queue_size__gt", 0), ("scope_size__gt", 0)), name="settings_sizes"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Routine",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.SlugField(help_text="As given to run_routine.", unique=True)),
                ("label", models.CharField(max_length=100)),
                (
                    "enabled",
                    models.BooleanField(
                        default=False, help_text="It can be run by hand either way.", verbose_name="on schedule"
                    ),
                ),
                (
                    "time_of_day",
                    models.TimeField(blank=True, help_text="Every day, in the configured time zone.", null=True),
                ),
                (
                    "cron",
                    models.CharField(
                        blank=True,
                        help_text="Instead of a time of day. “30 23 L * *” is 23:30 on the last day of each month.",
                        max_length=100,
                        validators=[background.models.routines.validate_cron],
                    ),
                ),
                (
                    "closes_date",
                    models.BooleanField(default=False, help_text="Completing it closes the date and opens the next."),
                ),
                (
                    "next_date",
                    models.DateField(
                        editable=False, help_text="The first date the schedule has yet to cover.", null=True
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("time_of_day", None), ("cron", ""), _connector="OR"),
                        name="routine_one_schedule",
                        violation_error_message="Give a time of day or a cron schedule, not both.",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(("cron", ""), ("enabled", True), ("time_of_day", None), _negated=True),
                        name="routine_on_has_schedule",
                        violation_error_message="A routine on schedule needs a time of day or a cron schedule.",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="RoutineRun",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("date", models.DateField(verbose_name="business date")),
                (
                    "status",
                    models.CharField(
                        choices=[("running", "Running"), ("completed", "Completed"), ("failed", "Failed")],
                        default="running",
                        max_length=10,
                    ),
                ),
                (
                    "steps_left",
                    models.JSONField(help_text="The step under way and those after it, as they were at the start."),
                ),
                (
                    "steps_done",
                    models.JSONField(default=list, help_text="The processes that have completed or were skipped."),
                ),
                (
                    "log",
                    models.TextField(blank=True, help_text="Steps that were skipped, and why the routine stopped."),
                ),
                ("started_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("finished_at", models.DateTimeField(null=True)),
                (
                    "routine",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="routine_runs",
                        to="background.routine",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["-date", "-id"],
                "default_permissions": ("view",),
            },
        ),
        migrations.CreateModel(
            name="RoutineStep",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("position", models.PositiveIntegerField(default=0)),
                ("process", models.CharField(max_length=90)),
                ("params", models.JSONField(blank=True, default=dict, verbose_name="parameters")),
                (
                    "select_all",
                    models.BooleanField(
                        default=False,
                        help_text="Needed for a process that is refused without a selection.",
                        verbose_name="all records",
                    ),
                ),
                (
                    "routine",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="steps", to="background.routine"
                    ),
                ),
            ],
            options={
                "ordering": ["position", "id"],
            },
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("name", models.CharField(blank=True, max_length=200)),
                ("process", models.CharField(max_length=90)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("holding", "Holding"),
                            ("queued", "Queued"),
                            ("preparing", "Preparing"),
                            ("processing", "Processing"),
                            ("completed", "Completed"),
                            ("failed", "Failed"),
                            ("aborted", "Aborted"),
                        ],
                        default="holding",
                        max_length=10,
                    ),
                ),
                ("message", models.TextField(blank=True, help_text="Why the run failed, or who aborted it.")),
                ("date", models.DateField(verbose_name="business date")),
                ("params", models.JSONField(default=dict, verbose_name="parameters")),
                ("preview", models.BooleanField(default=False)),
                (
                    "selection_kind",
                    models.CharField(
                        choices=[("named", "Named"), ("matching", "Matching"), ("everything", "Everything")],
                        default="everything",
                        max_length=10,
                    ),
                ),
                ("selection_label", models.TextField(blank=True, verbose_name="selection")),
                (
                    "selection_keys",
                    models.JSONField(default=list, encoder=django.core.serializers.json.DjangoJSONEncoder),
                ),
                ("selection_sql", models.TextField(blank=True)),
                ("mode", models.CharField(choices=[("batch", "Batch"), ("queueable", "Queueable")], max_length=10)),
                ("scope_size", models.PositiveIntegerField()),
                ("queue_size", models.PositiveIntegerField()),
                ("parallel_chains", models.PositiveSmallIntegerField()),
                ("time_limit", models.PositiveIntegerField()),
                ("user_name", models.TextField(blank=True)),
                ("from_list_view", models.BooleanField(default=False)),
                ("token", models.TextField(blank=True)),
                ("selected", models.PositiveBigIntegerField(default=0)),
                ("succeeded", models.PositiveBigIntegerField(default=0)),
                ("skipped", models.PositiveBigIntegerField(default=0)),
                ("failed", models.PositiveBigIntegerField(default=0)),
                (
                    "deferred",
                    models.PositiveBigIntegerField(default=0, help_text="Records rejected in the first pass."),
                ),
                (
                    "second_pass",
                    models.BooleanField(default=False, help_text="Whether those have been given chunks of their own."),
                ),
                ("chain_count", models.PositiveIntegerField(default=0)),
                ("chains_done", models.PositiveIntegerField(default=0)),
                ("chunk_count", models.PositiveIntegerField(default=0)),
                ("chunks_done", models.PositiveIntegerField(default=0)),
                (
                    "faults",
                    models.PositiveIntegerField(
                        default=0, help_text="Chunks that ended in a bug, a hang or a dead worker."
                    ),
                ),
                ("stored_totals", models.JSONField(default=dict)),
                ("finishing", models.BooleanField(default=False)),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("deaths", models.PositiveIntegerField(default=0)),
                ("timed_out", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("started_at", models.DateTimeField(null=True)),
                ("prepared_at", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField(null=True)),
                (
                    "chunks_purged",
                    models.BooleanField(default=False, help_text="But for those that a retry would need."),
                ),
                ("purged_at", models.DateTimeField(null=True)),
                (
                    "follows",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="follow_ons",
                        to="background.run",
                    ),
                ),
                (
                    "origin",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="background.run"
                    ),
                ),
                (
                    "retry_of",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="retried_by",
                        to="background.run",
                    ),
                ),
                (
                    "routine_run",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="runs",
                        to="background.routinerun",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["-created_at"],
                "default_permissions": ("view",),
            },
        ),
        migrations.AddField(
            model_name="routinerun",
            name="step_run",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="background.run"
            ),
        ),
        migrations.CreateModel(
            name="LogEntry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "level",
                    models.CharField(
                        choices=[("info", "Info"), ("warning", "Warning"), ("error", "Error")], max_length=10
                    ),
                ),
                ("key", models.JSONField(encoder=django.core.serializers.json.DjangoJSONEncoder, null=True)),
                ("record", models.TextField(blank=True)),
                ("message", models.TextField()),
                ("traceback", models.TextField(blank=True)),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="log",
                        to="background.run",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "log entries",
                "ordering": ["id"],
                "default_permissions": ("view",),
            },
        ),
        migrations.CreateModel(
            name="Chain",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.PositiveIntegerField()),
                ("second_pass", models.BooleanField(default=False)),
                ("size", models.PositiveBigIntegerField(help_text="Records in the chain.")),
                (
                    "position",
                    models.PositiveBigIntegerField(
                        default=0, help_text="Records done, so where the next chunk starts."
                    ),
                ),
                ("started_at", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField(null=True)),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="chains", to="background.run"
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Chunk",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("position", models.PositiveBigIntegerField(help_text="Records before this chunk in its chain.")),
                ("size", models.PositiveIntegerField()),
                ("keys", models.JSONField(encoder=django.core.serializers.json.DjangoJSONEncoder)),
                ("group_sizes", models.JSONField(null=True)),
                ("deferred_keys", models.JSONField(null=True)),
                ("failed_keys", models.JSONField(null=True)),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("deaths", models.PositiveIntegerField(default=0)),
                ("timed_out", models.BooleanField(default=False)),
                ("worker", models.TextField(blank=True)),
                ("started_at", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField(null=True)),
                (
                    "chain",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="chunks",
                        to="background.chain",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "constraints": [models.UniqueConstraint(fields=("chain", "position"), name="chunk_position_once")],
            },
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["-created_at"], name="run_recent"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["process", "-created_at"], name="run_recent_by_process"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(condition=models.Q(("finished_at", None)), fields=["created_at"], name="run_unfinished"),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("name", ""), _negated=True), fields=("name",), name="run_name_once"
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("token", ""), _negated=True), fields=("token",), name="run_token_once"
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    (
                        "selected__gte",
                        django.db.models.expressions.CombinedExpression(
                            django.db.models.expressions.CombinedExpression(
                                models.F("succeeded"), "+", models.F("skipped")
                            ),
                            "+",
                            models.F("failed"),
                        ),
                    )
                ),
                name="run_one_outcome_a_record",
            ),
        ),
        migrations.AddConstraint(
            model_name="routinerun",
            constraint=models.UniqueConstraint(fields=("routine", "date"), name="routine_once_a_date"),
        ),
        migrations.AddIndex(
            model_name="logentry",
            index=models.Index(fields=["run", "level", "id"], name="log_by_run"),
        ),
        migrations.AddIndex(
            model_name="chain",
            index=models.Index(condition=models.Q(("finished_at", None)), fields=["run", "number"], name="chain_open"),
        ),
    ]
