from django.apps import AppConfig


class BillingConfig(AppConfig):
    name = "billing"

    def ready(self) -> None:
        from billing.delivery import send_documents, send_reminders  # noqa: F401  Importing registers a process.
        from billing.files import uploads  # noqa: F401
