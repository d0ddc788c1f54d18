from billing.admin.access import users  # noqa: F401
