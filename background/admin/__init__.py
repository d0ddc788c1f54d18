"""The engine's pages, and the means by which other apps' pages start runs."""

import django_q.admin  # noqa: F401
from django.apps import apps
from django.contrib import admin

from background.admin import runs  # noqa: F401

# django-q2's pages would let a user schedule any Python function.
admin.site.unregister(
    [model for model in apps.get_app_config("django_q").get_models() if admin.site.is_registered(model)]
)
