"""Saving companies, accounts, products and the billing settings."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from django.db import transaction
from django.db.models import Model

from background.actors import Actor
from billing.calc.errors import RuleError
from billing.catalogue.default_tax import split_codes
from billing.catalogue.due_dates import move_due_dates
from billing.catalogue.identifiers import (
    check_bic,
    check_creditor_id,
    check_iban,
    check_peppol_id,
    compact,
    tidy_peppol_id,
)
from billing.db.sql import Row, as_array, by_reference, copy_rows, fetch, fetch_set, new_ids, update_rows
from billing.history.permissions import check_may
from billing.history.trail import Values, edit, record, subject_of
from billing.models import Account, BillingSettings, Company, Product
from billing.models.parties import addresses_in
from billing.results import Effect, OperationResult, Saved

# One spelling is stored, whichever door a value came through.
_TIDIED: dict[str, Callable[[str], str]] = {
    "email": lambda text: ", ".join(addresses_in(text)),
    "peppol_id": tidy_peppol_id,
    "creditor_id": compact,
}
# Only a value that changes is checked, so that a bad one that is stored blocks no other edit.
_CHECKS: dict[str, Callable[[Any], None]] = {
    "iban": check_iban,
    "bic": check_bic,
    "peppol_id": check_peppol_id,
    "creditor_id": check_creditor_id,
}
# What a direct debit needs besides.
_GO_TOGETHER = {"mandate": ("iban", "mandate_date"), "creditor_id": ("iban",)}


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
    checks = _CHECKS | {"tax_code": partial(_check_tax_code, _held_tax_codes(wanted))}
    # Payments look an account's IBAN up, while a company's is printed as it was typed.
    tidied = _TIDIED | {"iban": compact} if model is Account else _TIDIED
    fresh_ids = iter(new_ids(model, keys.count(0)))
    result: OperationResult[Saved] = OperationResult()
    rows: dict[Effect, list[Row]] = {Effect.CREATED: [], Effect.UPDATED: [], Effect.UNCHANGED: []}
    facts = []
    for position, (key, values) in enumerate(zip(keys, wanted, strict=True)):
        old = stored.get(key)
        new = {name: values.get(name, value) for name, value in (old or defaults).items()}
        new |= {name: tidy(values[name]) for name, tidy in tidied.items() if values.get(name)}
        effect = Effect.UNCHANGED if new == old else Effect.UPDATED if old else Effect.CREATED
        if effect != Effect.UNCHANGED:
            if errors := _errors(model, old, new, checks, actor):
                result.refused += [(position, error) for error in errors]
                continue
            key = key or next(fresh_ids)
            facts.append(edit(subject, key, new["reference"], old, new))
        rows[effect].append((key, *new.values()))
        result.done.append(Saved(position, key, effect))
    copy_rows(model, ["id", *defaults], rows[Effect.CREATED])
    update_rows(model, list(defaults), rows[Effect.UPDATED])
    record(actor, facts)
    edits = (fact for fact in facts if fact and fact.old)
    move_due_dates({fact.record_id: terms for fact in edits if (terms := (fact.new or {}).get("payment_terms"))})
    return result


def _locked(model: type[Model], ids: Iterable[int], columns: list[str]) -> dict[int, dict[str, Any]]:
    rows = fetch(
        f"SELECT id, {', '.join(columns)} FROM {model._meta.db_table} WHERE id = ANY (%s::bigint[]) "
        "ORDER BY id FOR NO KEY UPDATE",
        as_array(ids),
    )
    return {key: dict(zip(columns, values, strict=True)) for key, *values in rows}


def _held_tax_codes(wanted: Sequence[Values]) -> set[str]:
    """Those named that exist. No foreign key would keep them from being deleted before this commits."""
    named = list({code for values in wanted for code in split_codes(values.get("tax_code", ""))})
    sql = "SELECT code FROM billing_taxcode WHERE code = ANY (%s) ORDER BY id FOR SHARE"
    return fetch_set(sql, named) if named else set()


def _check_tax_code(known: set[str], text: str) -> None:
    for code in split_codes(text):
        if code not in known:
            raise RuleError(f"There is no tax code {code}. Create it or choose another.", "tax_code")


def _errors(
    model: type[Model], old: Values | None, new: Values, checks: Mapping[str, Callable[[Any], None]], actor: Actor
) -> list[RuleError]:
    try:
        check_may(actor, "change" if old else "add", model)
    except RuleError as error:
        return [error]
    errors = []
    for name, check in checks.items():
        if new.get(name) and (not old or old[name] != new[name]):
            try:
                check(new[name])
            except RuleError as error:
                errors.append(error)
    for name, needed in _GO_TOGETHER.items():
        lacking = [other for other in needed if not new[other]] if new.get(name) else []
        errors += [RuleError(f"This is needed for direct debits, as {name} is given.", other) for other in lacking]
    return errors


@transaction.atomic
def save_settings(values: Values, actor: Actor) -> None:
    check_may(actor, "change", BillingSettings)
    stored, _ = BillingSettings.objects.select_for_update().get_or_create()
    old = {name: getattr(stored, name) for name in columns_of(BillingSettings)}
    BillingSettings.objects.update(**values)
    record(actor, [edit(subject_of(BillingSettings), stored.pk, str(stored), old, {**old, **values})])
