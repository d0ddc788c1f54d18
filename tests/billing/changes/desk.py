"""A subscription's life as a user lives it: by files and the shipped routines."""

import csv
import io

from background import routines
from background.models import Routine
from billing.imports.importing import import_file
from billing.imports.reading.options import Options
from billing.models import Contract
from tests import calendar
from tests.billing import office
from tests.billing.imports.helpers import exported
from tests.billing.office import day
from tests.engine import drain


def send(kind, on, *rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, list({name: None for row in rows for name in row}))
    writer.writeheader()
    writer.writerows(rows)
    return import_file(kind, io.BytesIO(text.getvalue().encode()), today=day(on), options=Options(decimal="dot"))


def subscribe(*lines, on="2026-01-01", **shared):
    """C1, active: by default 100 a month for 2026, renewing automatically."""
    office.company()
    usual = {"contract": "C1", "account": "A", "currency": "EUR", "product": "Plan", "unit_price": 100}
    usual |= {"start_date": "2026-01-01", "end_date": "2026-12-31", "auto_renew": "yes", **shared}
    send("contracts", on, *(usual | line for line in lines or [{}]))
    if drafts := Contract.objects.filter(status="draft", renews=None):
        office.do("activate_contracts", on, *drafts)


def ask(on, *rows, **shared):
    """Changes to C1, applied."""
    send("changes", on, *({"contract": "C1"} | shared | row for row in rows or [{}]))
    return office.do("apply_change_requests", on)


def days(*dates):
    for date in map(day, dates):
        with calendar.on(date):
            for name in ("start_of_day", "end_of_day"):
                started = routines.start(Routine.objects.get(name=name), date=date, today=date)
                drain()
                assert office.fresh(started).status == "completed", office.fresh(started).reason


def term(reference="C1-R1"):
    return Contract.objects.get(reference=reference)


def terms(columns="contract status start_date end_date tcv"):
    return exported("contracts", columns)


def lines_of(reference, columns="line start_date end_date quantity unit_price"):
    rows = (row for row in exported("contract_lines") if row["contract"] == reference)
    return [",".join(row[name] for name in columns.split()) for row in rows]


def billed(columns="contract net"):
    return exported("documents", columns)


def attention(through, columns="kind record since amount"):
    """Apart from mail, of which none is set up."""
    with calendar.not_before(day(through)):
        rows = exported("attention", through=day(through))
    return [",".join(row[name] for name in columns.split()) for row in rows if row["kind"] != "not_sent"]
