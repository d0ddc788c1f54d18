"""Billing on real workers: modes and sizes change nothing, and overlapping runs bill nothing twice."""

from datetime import date
from random import Random

import pytest
from django.db import connection, connections, transaction

from background.models import Run
from background.runs import submit
from background.selection import Selection
from billing.models import Contract, Document
from tests.billing import office
from tests.engine import eventually

JANUARY, FEBRUARY = date(2026, 1, 1), date(2026, 2, 1)
SIZES = [("batch", 7, 7), ("queueable", 1, 4), ("queueable", 5, 3), ("queueable", 2000, 2000)]


def type_in_contracts(count):
    chance, codes = Random(count), [office.tax("VAT", 19)]
    for number in range(6):
        office.account(f"A{number}", consolidate=number < 2)
    for number in range(count):
        lines = [{"unit_price": chance.randint(1, 9999) / office.Decimal(100)} for _ in range(chance.randint(1, 3))]
        start = date(2026, 1, chance.randint(1, 28))
        office.contract(f"C{number}", *lines, buyer=f"A{number % 6}", start_date=start, tax_codes=codes)


def start(process, day=FEBRUARY, **options):
    return submit(process, date=day, selection=Selection.everything(), **{"scope_size": 2, "queue_size": 4} | options)


def test_every_mode_and_size_gives_the_same_invoices(workers):
    type_in_contracts(24)
    workers.run("activate_contracts", JANUARY)
    results = []
    for mode, scope, queue in SIZES:
        workers.run("billing", FEBRUARY, mode=mode, scope_size=scope, queue_size=queue)
        columns = "document__account document__contract document__net document__tax line period net calculation"
        results.append(sorted(office.entries(columns)))
        workers.run("discard_billing_document", FEBRUARY, selection=Selection.everything())
    assert results[0]
    assert all(result == results[0] for result in results)
    assert Document.objects.count() == len(SIZES) * (2 + 16)


def test_processes_at_once_on_the_same_contracts_end_right(idle_workers):
    type_in_contracts(30)
    idle_workers.start(4)
    idle_workers.run("activate_contracts", JANUARY)
    idle_workers.wait(*[start("billing") for _ in range(3)])
    assert Document.objects.count() == 2 + 20
    once = office.net_billed()
    idle_workers.run("amend_prices", FEBRUARY, selection=Selection.everything(), params={"percent": 100})
    february = sum(Contract.objects.values_list("lines__unit_price", flat=True))
    for _ in range(2):
        for process in ("billing", "complete_billing_document", "apply_change_requests", "discard_billing_document"):
            start(process)
        start("tax_breakdown_creation"), start("update_total_billed")
    idle_workers.wait()
    for process in ("billing", "complete_billing_document"):
        idle_workers.run(process, FEBRUARY)
    assert not Run.objects.exclude(status="completed", failed=0).exists()
    assert sum(Contract.objects.values_list("total_billed", flat=True)) == once + february
    assert office.faults() == []


@pytest.mark.django_db(transaction=True)
def test_billing_waits_for_a_contract_that_another_run_holds_and_then_finds_it_billed(workers):
    type_in_contracts(1)
    workers.run("activate_contracts", JANUARY)
    holder = connections.create_connection("default")
    with holder.cursor() as cursor:
        cursor.execute("BEGIN; SELECT FROM billing_contract FOR NO KEY UPDATE")
        runs = [start("billing"), start("billing")]
        eventually(lambda: waiting_for_locks() == 2)
        cursor.execute("COMMIT")
    holder.close()
    workers.wait(*runs)
    assert sorted((run.succeeded, run.skipped) for run in runs) == [(0, 1), (1, 0)]
    assert Document.objects.count() == 1


def waiting_for_locks():
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(
            "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
        )
        return cursor.fetchone()[0]


def test_an_early_end_that_races_with_the_renewals_activation_leaves_nothing_billed(idle_workers):
    for number in range(24):
        office.contract(f"C{number}", end_date="2026-01-31", billed_elsewhere_through="2026-01-15")
    Contract.objects.update(auto_renew=True)
    idle_workers.start(4)
    idle_workers.run("activate_contracts", JANUARY)
    idle_workers.run("renew_contracts", JANUARY)
    for contract in Contract.objects.filter(renews=None):
        office.request(contract, end_date="2026-01-15")
    started = [start("activate_contracts", params={"automatic": True}), start("apply_change_requests")]
    idle_workers.wait(*started, start("billing"), start("complete_billing_document"))
    for process in ("complete_billing_document", "billing", "complete_billing_document"):
        idle_workers.run(process, FEBRUARY)
    assert [(run.status, run.failed) for run in started] == [("completed", 0)] * 2
    assert not Contract.objects.filter(renews__isnull=False, withdrawn=False).exists()
    assert (office.net_billed(), office.faults()) == (0, [])
