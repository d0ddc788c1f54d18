from billing.admin.access import tokens, users, webhooks  # noqa: F401
