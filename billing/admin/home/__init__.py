from billing.admin.home import page  # noqa: F401
