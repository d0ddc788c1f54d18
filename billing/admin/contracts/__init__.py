from billing.admin.contracts import contracts, usage  # noqa: F401
