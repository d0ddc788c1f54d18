from django.apps import AppConfig, apps
from django.db.models.signals import post_migrate


class BillingConfig(AppConfig):
    name = "billing"

    def ready(self) -> None:
        from billing.roles import install_roles

        # After the last app, when every permission exists.
        post_migrate.connect(install_roles, sender=[app for app in apps.get_app_configs() if app.models_module][-1])
