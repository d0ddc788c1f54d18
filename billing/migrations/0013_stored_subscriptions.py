"""Works out, for what is stored, the values that renewals and changes now rest on."""

from typing import Any

from django.conf import settings
from django.db import migrations
from django.utils import timezone

# The end that a changed line first had is not known. The calendar's last day stands for "some later one".
CHANGED_ENDS = """
    UPDATE billing_contractline l SET original_end = '2199-12-31'
    FROM billing_changerequest r LEFT JOIN billing_changeline c ON c.request_id = r.id
    WHERE r.contract_id = l.contract_id AND r.status = 'applied'
      AND (c.line_id = l.id AND c.end_date IS NOT NULL OR l.end_date = r.end_date OR l.end_date < l.start_date)
"""
RENEWAL_DATES = """
    WITH service AS (
        SELECT contract_id, product_id, start_date, original_end, COALESCE(end_date, 'infinity') AS last_day
        FROM billing_contractline WHERE billing_type <> 'one_off' AND COALESCE(end_date, 'infinity') >= start_date
    ), ends AS (
        SELECT contract_id, max(last_day) AS last_day FROM service GROUP BY contract_id
    ), loose AS (
        SELECT contract_id, min(s.last_day) AS last_day FROM service s JOIN ends USING (contract_id)
        WHERE s.last_day < ends.last_day AND original_end IS NULL AND NOT EXISTS (
            SELECT FROM service other WHERE other.contract_id = s.contract_id AND other.last_day > s.last_day
                AND (other.start_date = s.last_day + 1 OR other.product_id = s.product_id))
        GROUP BY contract_id
    )
    UPDATE billing_contract c SET renewal_date = NULLIF(ends.last_day, 'infinity'), loose_end = loose.last_day
    FROM ends LEFT JOIN loose USING (contract_id)
    WHERE c.id = contract_id AND (ends.last_day < 'infinity' OR loose.last_day IS NOT NULL)
"""
ACTIVATIONS = """
    UPDATE billing_contract c SET activated_on = COALESCE(run.date, (e.at AT TIME ZONE %(zone)s)::date)
    FROM billing_contractevent e LEFT JOIN background_run run ON run.id = e.run_id
    WHERE e.contract_id = c.id AND (e.what = 'Activated' OR e.subject = 'contract' AND e.action = 'activated')
"""
ASKED_ON = "UPDATE billing_changerequest SET asked_on = (created_at AT TIME ZONE %(zone)s)::date"
AMENDMENTS = """
    UPDATE billing_changerequest r
    SET percent = (params ->> 'percent')::numeric, rounding = COALESCE(params ->> 'rounding', 'none'),
        effective_date = COALESCE(NULLIF(params ->> 'effective_date', '')::date, run.date)
    FROM background_run run WHERE run.id = r.created_run AND run.process = 'amend_prices'
"""
# A row that changes a line held the default term, which would now be read as a change of term.
UNCHANGED_TERMS = "UPDATE billing_changeline SET billing_term = '' WHERE line_id IS NOT NULL"
# A line that waits to be added keeps counting its periods from its own start.
OWN_ANCHORS = """
    UPDATE billing_changeline c SET billing_anchor = c.effective_date FROM billing_changerequest r
    WHERE r.id = request_id AND r.status IN ('draft', 'ready') AND line_id IS NULL AND billing_anchor IS NULL
"""


def fill(apps: Any, editor: Any) -> None:
    with editor.connection.cursor() as cursor:
        for sql in (CHANGED_ENDS, RENEWAL_DATES, ACTIVATIONS, ASKED_ON, AMENDMENTS, UNCHANGED_TERMS, OWN_ANCHORS):
            cursor.execute(sql, {"zone": settings.TIME_ZONE})
    if apps.get_model("billing", "Document").objects.exists():
        stored = apps.get_model("billing", "BillingSettings").objects
        stored.update_or_create(pk=1, defaults={"archive_until": timezone.now()})


class Migration(migrations.Migration):
    dependencies = [("billing", "0012_subscriptions"), ("background", "0001_initial")]

    operations = [migrations.RunPython(fill)]
