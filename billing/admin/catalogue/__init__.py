from billing.admin.catalogue import parties, products  # noqa: F401
