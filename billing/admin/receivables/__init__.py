from billing.admin.receivables import payments  # noqa: F401
