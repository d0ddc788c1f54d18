"""Addresses of other models' admin pages. A model without an admin has the address ""."""

from typing import Any

from django.contrib import admin
from django.contrib.admin.utils import quote
from django.db.models import Model
from django.urls import reverse


def list_url(model: type[Model], query: str = "") -> str:
    url = _url(model, "changelist")
    return f"{url}?{query}" if url and query else url


def record_url(model: type[Model] | None, key: Any) -> str:
    return _url(model, "change", quote(key)) if model and key is not None else ""


def _url(model: type[Model], view: str, *arguments: Any) -> str:
    if not admin.site.is_registered(model):
        return ""
    return reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_{view}", args=arguments)
