from django.db import migrations

NEVER_EDITED = """
    UPDATE background_routine SET as_shipped = NOT EXISTS (SELECT FROM background_settingchange WHERE subject = label)
"""
STEPS_AS_OBJECTS = """
    UPDATE background_routinerun SET steps_done = (
        SELECT jsonb_agg(jsonb_build_object('process', name) ORDER BY place)
        FROM jsonb_array_elements(steps_done) WITH ORDINALITY AS done (name, place)
    ) WHERE steps_done <> '[]'
"""
# A step that was refused has no run: step_run was still that of the step before.
REFUSED_STEPS = """
    UPDATE background_routinerun r SET step_run_id = NULL WHERE status = 'failed' AND NOT EXISTS (
        SELECT FROM background_run WHERE r.step_run_id IN (id, origin_id) AND status <> 'completed')
"""
# So that resuming does not do again what a retry has done.
RETRIES_OF_STEPS = """
    WITH RECURSIVE member (id, routine_run_id) AS (
        SELECT run.id, r.id FROM background_run run JOIN background_routinerun r ON r.id = run.routine_run_id
        WHERE r.status = 'failed' AND run.status <> 'completed'
        UNION SELECT run.id, member.routine_run_id FROM background_run run
        JOIN member ON member.id IN (run.retry_of_id, run.follows_id)
    )
    UPDATE background_run run SET routine_run_id = member.routine_run_id FROM member
    WHERE run.id = member.id AND run.routine_run_id IS NULL
"""
FAILED_FINISHES = """
    UPDATE background_run SET finish_failed = true WHERE message LIKE 'The run''s finish step failed%'
"""
FAILURES = """
    INSERT INTO background_failure (process, key, record, message, since, run_id)
    SELECT DISTINCT ON (1, 2) run.process, entry.key #>> '{}', entry.record, entry.message, run.date, run.id
    FROM background_run run JOIN background_logentry entry ON entry.run_id = run.id
    WHERE run.failed > 0 AND NOT run.preview AND entry.level = 'error' AND entry.key IS NOT NULL AND NOT EXISTS (
        SELECT FROM background_run later
        WHERE later.process = run.process AND later.created_at > run.created_at AND (
            later.retry_of_id = run.id OR later.retry_of_id IS NULL AND later.selection_kind = 'everything'
            AND later.status = 'completed' AND later.date >= run.date AND NOT later.preview))
    ORDER BY 1, 2, entry.id DESC
"""
STEPS_AS_NAMES = """
    UPDATE background_routinerun SET steps_done = jsonb_path_query_array(steps_done, '$[*].process');
    DELETE FROM background_failure
"""


class Migration(migrations.Migration):
    dependencies = [("background", "0003_unfinished_work")]

    operations = [
        migrations.RunSQL(
            [NEVER_EDITED, STEPS_AS_OBJECTS, REFUSED_STEPS, RETRIES_OF_STEPS, FAILED_FINISHES, FAILURES],
            STEPS_AS_NAMES,
        ),
    ]
