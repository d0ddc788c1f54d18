"""The background processes. Importing a module registers its process."""

from billing.processes import (  # noqa: F401
    activate,
    amend,
    apply_changes,
    assign_proration,
    bill,
    charts,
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
    tax_breakdown,
    update_totals,
    uploads,
)
