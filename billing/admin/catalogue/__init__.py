from billing.admin.catalogue import exchange_rates, parties, pricing, products, settings, tax_codes  # noqa: F401
