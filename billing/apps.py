from django.apps import AppConfig, apps
from django.db.models.signals import post_migrate


class BillingConfig(AppConfig):
    name = "billing"

    def ready(self) -> None:
        from background.summary_mail import add_footer
        from billing.roles import install_roles

        add_footer(_needs_attention)
        # After the last app, when every permission exists.
        post_migrate.connect(install_roles, sender=[app for app in apps.get_app_configs() if app.models_module][-1])


def _needs_attention() -> str:
    from billing.attention import headline  # Here, so that commands start without it.

    return headline()
