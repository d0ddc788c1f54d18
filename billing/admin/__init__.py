"""The pages of the back office, in a folder for each subject. Importing a module registers its pages."""

from billing.admin import access, catalogue, changes, contracts, files, home, invoicing, receivables  # noqa: F401
