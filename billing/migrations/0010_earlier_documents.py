"""Documents that are already complete become open items that count as settled elsewhere."""

import re
import unicodedata
from typing import Any

from django.db import migrations

FILL = """
    INSERT INTO billing_openitem (kind, origin, company_id, account_id, currency, number, key, document_id,
                                  date, due_date, booked_on, total, elsewhere, open)
    SELECT type, 'earlier', company_id, account_id, currency, number,
           upper(regexp_replace(number, '[^A-Za-z0-9]', '', 'g')), id, date, due_date, date, total, total, 0
    FROM billing_document WHERE status = 'complete' ORDER BY id
"""


def key_other_scripts(apps: Any, schema_editor: Any) -> None:
    """What PostgreSQL takes for a letter depends on the server."""
    items = apps.get_model("billing", "OpenItem").objects
    for key, number in items.filter(number__regex="[^ -~]").values_list("pk", "number").iterator():
        spelled = re.findall(r"[0-9]+|[^\W\d_]+", unicodedata.normalize("NFKD", number).upper())
        items.filter(pk=key).update(key="".join(spelled))


class Migration(migrations.Migration):
    dependencies = [("billing", "0009_receivables")]

    operations = [
        migrations.RunSQL(FILL, migrations.RunSQL.noop),
        migrations.RunPython(key_other_scripts, migrations.RunPython.noop),
    ]
