from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from django.db import connection, transaction

from billing.contracts.loading import lock_contracts
from billing.db.sql import fetch
from billing.models import Contract, Usage
from tests.billing import office
from tests.billing.changes.desk import send, subscribe, term
from tests.engine import eventually


def test_usage_that_reaches_a_renewal_takes_its_locks_in_the_order_of_a_bill_run(transactional_db):
    subscribe(billing_type="usage")
    office.do("renew_contracts", "2026-12-01")
    subscribe(contract="C2", billing_type="usage", end_date="2027-12-31")
    rows = [
        {"usage_id": name, "contract": name, "line": 1, "date": "2027-01-05", "quantity": 1} for name in ("C1", "C2")
    ]

    def importing():
        with closing(connection):
            send("usage", "2027-01-06", *rows)

    with ThreadPoolExecutor() as pool, transaction.atomic():
        lock_contracts([term("C1-R1").pk])
        imported = pool.submit(importing)
        eventually(lambda: fetch("SELECT FROM pg_locks WHERE pg_backend_pid() = ANY (pg_blocking_pids(pid))"))
        Contract.objects.select_for_update(no_key=True, nowait=True).get(reference="C2")
    imported.result()

    assert sorted(Usage.objects.values_list("line__contract__reference", flat=True)) == ["C1-R1", "C2"]
