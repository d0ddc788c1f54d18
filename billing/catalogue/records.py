"""Saving companies, accounts, products and the billing settings."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from django.db import transaction
from django.db.models import Model

from background.actors import Actor
from billing.calc.errors import RuleError
from billing.db.sql import Row, as_array, by_reference, copy_rows, fetch, new_ids, update_rows
from billing.history.permissions import check_may
from billing.history.trail import Values, edit, record, subject_of
from billing.models import Account, BillingSettings, Company, Product
from billing.results import Effect, OperationResult, Saved


def _check_iban(text: str) -> None:
    from stdnum import iban

    if not iban.is_valid(text):
        raise RuleError(f"“{text}” is not a valid IBAN. Check it for a slip.", "iban")


def _check_bic(text: str) -> None:
    from stdnum import bic

    if not bic.is_valid(text):
        raise RuleError(f"“{text}” is not a BIC, which has 8 or 11 characters, such as COBADEFFXXX.", "bic")


# Only a value that changes is checked, so that a bad one that is stored blocks no other edit.
_CHECKS: dict[str, Callable[[Any], None]] = {"iban": _check_iban, "bic": _check_bic}


def columns_of(model: type[Model]) -> dict[str, Any]:
    """Those that a user sets, with their defaults."""
    fields = (field for field in model._meta.concrete_fields if field.editable and not field.primary_key)
    return {field.attname: field.get_default() for field in fields}


@transaction.atomic
def save_records(
    model: type[Account | Company | Product], wanted: Sequence[Values], actor: Actor
) -> OperationResult[Saved]:
    """Each is found by its `id` if it has one, else by its `reference`, else created. Columns that it lacks stay."""
    defaults, subject = columns_of(model), subject_of(model)
    ids = by_reference(model, (values["reference"] for values in wanted if "id" not in values), "id")
    keys = [values.get("id") or ids.get(values["reference"], (0,))[0] for values in wanted]
    stored = _locked(model, filter(None, keys), list(defaults))
    fresh_ids = iter(new_ids(model, keys.count(0)))
    result: OperationResult[Saved] = OperationResult()
    rows: dict[Effect, list[Row]] = {Effect.CREATED: [], Effect.UPDATED: [], Effect.UNCHANGED: []}
    facts = []
    for position, (key, values) in enumerate(zip(keys, wanted, strict=True)):
        old = stored.get(key)
        new = {name: values.get(name, value) for name, value in (old or defaults).items()}
        effect = Effect.UNCHANGED if new == old else Effect.UPDATED if old else Effect.CREATED
        if effect != Effect.UNCHANGED:
            if errors := _errors(model, old, new, actor):
                result.refused += [(position, error) for error in errors]
                continue
            key = key or next(fresh_ids)
            facts.append(edit(subject, key, new["reference"], old, new))
        rows[effect].append((key, *new.values()))
        result.done.append(Saved(position, key, effect))
    copy_rows(model, ["id", *defaults], rows[Effect.CREATED])
    update_rows(model, list(defaults), rows[Effect.UPDATED])
    record(actor, facts)
    return result


def _locked(model: type[Model], ids: Iterable[int], columns: list[str]) -> dict[int, dict[str, Any]]:
    rows = fetch(
        f"SELECT id, {', '.join(columns)} FROM {model._meta.db_table} WHERE id = ANY (%s::bigint[]) "
        "ORDER BY id FOR NO KEY UPDATE",
        as_array(ids),
    )
    return {key: dict(zip(columns, values, strict=True)) for key, *values in rows}


def _errors(model: type[Model], old: Values | None, new: Values, actor: Actor) -> list[RuleError]:
    try:
        check_may(actor, "change" if old else "add", model)
    except RuleError as error:
        return [error]
    errors = []
    for name, check in _CHECKS.items():
        if new.get(name) and (not old or old[name] != new[name]):
            try:
                check(new[name])
            except RuleError as error:
                errors.append(error)
    return errors


@transaction.atomic
def save_settings(values: Values, actor: Actor) -> None:
    check_may(actor, "change", BillingSettings)
    stored, _ = BillingSettings.objects.select_for_update().get_or_create()
    old = {name: getattr(stored, name) for name in columns_of(BillingSettings)}
    BillingSettings.objects.update(**values)
    record(actor, [edit(subject_of(BillingSettings), stored.pk, str(stored), old, {**old, **values})])
