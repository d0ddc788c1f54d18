from billing.admin.catalogue import parties, pricing, products, settings, tax_codes  # noqa: F401
