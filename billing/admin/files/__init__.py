from billing.admin.files import uploads  # noqa: F401
