from billing.admin.receivables import collections, open_items, payments, rules  # noqa: F401
