"""The background processes. Importing a module registers its process."""

from billing.processes import (  # noqa: F401
    activate,
    amend,
    apply_changes,
    assign_proration,
    bill,
    collect,
    complete,
    convert,
    discard,
    expire,
    generate_schedules,
    match_payments,
    open_items,
    renew,
    send_documents,
    send_reminders,
    send_to_accounts,
    tax_breakdown,
    update_totals,
    uploads,
)
