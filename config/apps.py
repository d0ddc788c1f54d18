from django.apps import AppConfig
from django.db.backends.signals import connection_created

from config.database.connection import set_up_session


class Config(AppConfig):
    name = "config"

    def ready(self) -> None:
        connection_created.connect(set_up_session)
