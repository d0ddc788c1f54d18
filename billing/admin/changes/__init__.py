from billing.admin.changes import requests  # noqa: F401
