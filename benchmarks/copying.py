"""Grows a small billed book into a large one by copying its rows, which takes a fraction of the time of billing it."""

from benchmarks.scratch import Scratch

MONTHS = 10
_STRIDE = 3  # times the contracts: no table has more rows
_TABLES = ("account", "contract", "contractline", "lineversion", "document", "documentline", "documenttax", "openitem")
_KEYS = ("id", "account_id", "contract_id", "line_id", "document_id", "serial")
_COLUMNS = """SELECT column_name, data_type FROM information_schema.columns
              WHERE table_name = 'billing_{}' AND is_generated = 'NEVER'"""


def multiply(scratch: Scratch, contracts: int, times: int) -> None:
    """Copy 7 of C12 is C12-7. Documents are spread over earlier months. It is good to read, but would fail `verify`."""
    for table in _TABLES:
        columns = dict(scratch.sql(_COLUMNS.format(table)))
        values = {name: f'"{name}"' for name in columns}
        values |= {name: f"{name} + copy * {_STRIDE * contracts}" for name in _KEYS if name in columns}
        for name in ("reference", "number", "key"):
            if columns.get(name) in ("text", "character varying"):
                values[name] = f"CASE {name} WHEN '' THEN '' ELSE {name} || '-' || copy END"
        if table == "document":
            values["date"] = f"(date - make_interval(months => {MONTHS} - {MONTHS} * copy / {times}))::date"
        names = ", ".join(f'"{name}"' for name in values)
        scratch.sql(
            f"""SET session_replication_role = replica;
            WITH original AS MATERIALIZED (SELECT * FROM billing_{table})
            INSERT INTO billing_{table} ({names}) SELECT {", ".join(values.values())}
            FROM generate_series(1, {times - 1}) copy,
            LATERAL (SELECT * FROM original WHERE copy > 0 OFFSET 0) copied -- one copy after another"""
        )
        if "id" in columns:
            scratch.sql(f"SELECT setval(pg_get_serial_sequence('billing_{table}', 'id'), max(id)) FROM billing_{table}")
    scratch.sql("VACUUM ANALYZE")
