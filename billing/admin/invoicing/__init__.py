from billing.admin.invoicing import documents, series  # noqa: F401
