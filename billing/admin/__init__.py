"""The pages of the back office. Importing a module registers its pages."""

from billing.admin import (  # noqa: F401
    catalogue,
    changes,
    contracts,
    documents,
    home,
    parties,
    setup,
    uploads,
    usage,
    users,
)
