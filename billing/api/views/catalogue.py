"""Accounts and products."""

from typing import Any

from django.http import HttpResponse
from ninja import Body, Query

from billing.api import references
from billing.api.bodies import body, cells
from billing.api.endpoints import Endpoints, Request
from billing.api.paging import Paging, page
from billing.api.problems import Fault, Problem
from billing.api.replies import page_of, record
from billing.api.writing import Given, at, write
from billing.db.sql import lock_rows
from billing.exports.resources import ACCOUNTS, PRODUCTS, Resource
from billing.imports.importers.base import Importer
from billing.imports.importers.master_data import Accounts, Products


def _endpoints(kind: type[Importer], resource: Resource, example: dict[str, Any]) -> Endpoints:
    endpoints, one, shape = Endpoints(kind.noun), f"{kind.name}/{{path:ref}}", resource.shape
    values_type: Any = body(f"{shape.name}Values", cells(kind.columns, all_optional=True), example)
    viewing = [resource.permission]

    @endpoints.get(kind.name, needs=viewing, replies={200: page_of(shape)}, operation_id=f"list_{kind.name}")
    def list_records(request: Request, query: Query[Paging]) -> HttpResponse:
        return page(resource, resource.model._default_manager.all(), query)

    @endpoints.get(one, needs=viewing, replies={200: shape}, operation_id=f"get_{kind.key}")
    def get_record(request: Request, ref: str) -> HttpResponse:
        return references.show(resource, ref)

    @endpoints.put(one, needs=kind.permissions(), replies={200: shape, 201: shape}, operation_id=f"put_{kind.key}")
    def put_record(request: Request, ref: str, values: Body[values_type]) -> HttpResponse:
        """Creates it, which takes a `name`, or updates it. A field that is left out keeps its value."""
        row: dict[str, Any] = {**values, kind.key: references.checked(kind, ref, values)}
        if lacking := [column.name for column in kind.columns if column.required and column.name not in row]:
            if not (key := references.key_of(resource, row[kind.key])):
                raise Problem(422, faults=[Fault(f"A new {kind.key} needs this.", [name]) for name in lacking])
            lock_rows(resource.model, [key])
            stored = record(resource, key)
            row |= {name: stored[name] for name in lacking}
        importer = write(kind, [Given(row, at())], request.auth)
        return references.show(resource, row[kind.key], references.status_after(importer))

    return endpoints


accounts = _endpoints(Accounts, ACCOUNTS, {"name": "Alder Print", "email": "ap@alder.example", "country": "DE"})
products = _endpoints(Products, PRODUCTS, {"name": "Team plan"})
