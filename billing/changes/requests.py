"""Writing change requests."""

from collections.abc import Iterable, Sequence
from datetime import date
from typing import Any

from django.db import transaction
from django.utils import timezone

from background.actors import Actor
from billing.calc.errors import Conflict, RuleError
from billing.changes.judging import Judge, check_rows, check_takes_requests, lines_of_requests
from billing.changes.routing import GivenRequest, route
from billing.contracts.subscriptions import Terms, lock_subscriptions
from billing.db.contracts import LoadedContract
from billing.db.sql import as_array, copy_instances, fetch, fetch_dict, references_of
from billing.history.permissions import check_may
from billing.history.trail import Fact, Values, edit, record
from billing.models import ChangeLine, ChangeRequest, Contract, Pricing, Product
from billing.models.contracts import LineTerms
from billing.models.parties import Account
from billing.models.settings import BillingSettings
from billing.results import Effect, OperationResult, Saved

Status = ChangeRequest.Status
_ROW_FIELDS = (
    "effective_date",
    "end_date",
    "quantity",
    "unit_price",
    "discount_percent",
    "discount_until",
    "tax_codes",
    "billing_term",
    "renew",
)
_REQUEST_FIELDS = ("status", "reason", "end_date", "refund", "accept_late_notice", "purchase_order", "effective_date")


def request_fact(request: ChangeRequest, action: str, old: Values | None = None, new: Values | None = None) -> Fact:
    return Fact("change_request", action, request.pk, str(request), old, new, request.contract_id)


def why_fixed(request: ChangeRequest) -> str:
    """Only a draft can be edited, so an approval never outlives an edit."""
    if request.status == Status.DRAFT:
        return ""
    return (
        f"{request} is {request.status}.{' Return it to draft to edit it.' if request.status == Status.READY else ''}"
    )


def can_be_applied(request: ChangeRequest) -> bool:
    is_approved = bool(request.approved_by) or not BillingSettings.current().changes_need_approval
    return request.status == Status.READY and is_approved


def open_requests(contract_ids: Iterable[int]) -> dict[int, ChangeRequest]:
    found = ChangeRequest.objects.filter(contract__in=list(contract_ids), status__in=ChangeRequest.OPEN)
    return {request.contract_id: request for request in found.defer("effect")}


def check_free(contract: LoadedContract | Contract, open_request: ChangeRequest | None) -> None:
    """Whether a contract can take a new request."""
    check_takes_requests(contract)
    if open_request:
        name = open_request if open_request.pk else "Another request"
        raise Conflict(f"{name} is still open for {contract.reference}. Apply or reject it first.", "contract")


@transaction.atomic
def save_draft_request(given: GivenRequest, *, day: date, actor: Actor) -> None:
    """A draft may ask for what its contract does not allow: its page says so. Raises RuleError."""
    request, rows, _ = given
    check_may(actor, "change" if request.pk else "add", ChangeRequest)
    subscriptions, contracts = lock_subscriptions([request.contract_id])
    named, old = contracts[request.contract_id], None
    contract = route(given, named, subscriptions[named.id], day)
    if request.pk:
        stored = ChangeRequest.objects.get(pk=request.pk)
        if reason := why_fixed(stored):
            raise RuleError(reason)
        request.editors = stored.editors
        (old,) = _values([GivenRequest(stored, lines_of_requests([stored])[stored.pk], ())])
    if not request.pk or contract is not named:
        check_free(contract, open_requests([contract.id]).get(contract.id))
    check_rows(rows)
    (new,) = _values([given])
    if new == old and contract is named:
        return
    # Notice counts from this day, so new terms may not take the day of the old ones.
    if not request.asked_on or not old or _terms(old) != _terms(new):
        request.asked_on = day
    add_editor(request, actor)
    request.save()
    request.lines.all().delete()
    _insert_rows([given])
    record(actor, [edit("change_request", request.pk, str(request), old, new, contract.id)])


def _terms(values: Values) -> Values:
    return {name: value for name, value in values.items() if name not in ("reason", "accept_late_notice")}


@transaction.atomic
def request_changes(wanted: Sequence[GivenRequest], *, day: date, actor: Actor) -> OperationResult[Saved]:
    """Make new requests that are ready at once."""
    check_may(actor, "add", ChangeRequest)
    subscriptions, contracts = lock_subscriptions([given.request.contract_id for given in wanted])
    return insert_ready(wanted, subscriptions, contracts, day=day, actor=actor)


def insert_ready(
    wanted: Sequence[GivenRequest],
    subscriptions: dict[int, Terms],
    contracts: dict[int, LoadedContract],
    *,
    day: date,
    actor: Actor,
) -> OperationResult[Saved]:
    """The same, for subscriptions that the caller has locked."""
    result: OperationResult[Saved] = OperationResult()
    every_row = [row for _, rows, _ in wanted for row in rows]
    hold_structures(every_row)
    judge, busy, sound = Judge(every_row, day), open_requests(contracts), {}
    for position, (request, rows, _) in enumerate(wanted):
        try:
            terms, request.asked_on = subscriptions[request.contract_id], day
            contract = route(wanted[position], contracts[request.contract_id], terms, day)
            check_free(contract, busy.get(contract.id))
            judge.plan(terms, contract, request, rows)
        except RuleError as error:
            result.refuse(position, error)
            continue
        request.status, request.created_run, request.ready_at = Status.READY, actor.run_id, timezone.now()
        add_editor(request, actor)
        sound[position], busy[contract.id] = wanted[position], request
    made = list(sound.values())
    copy_instances([request for request, *_ in made])
    _insert_rows(made)
    record(
        actor,
        (
            edit("change_request", request.pk, str(request), None, values, request.contract_id)
            for (request, *_), values in zip(made, _values(made), strict=True)
        ),
    )
    result.done = [Saved(position, request.pk, Effect.CREATED) for position, (request, *_) in sound.items()]
    return result


def add_editor(request: ChangeRequest, actor: Actor) -> None:
    request.prepared_by = str(actor)
    request.editors = list(dict.fromkeys([*request.editors, *actor.answerable]))


def hold_structures(rows: Iterable[ChangeLine]) -> None:
    """Wait for whoever is editing them. Once a request that names them is ready, nobody can."""
    if ids := {row.pricing_id for row in rows if row.pricing_id}:
        fetch("SELECT FROM billing_pricing WHERE id = ANY (%s::bigint[]) ORDER BY id FOR SHARE", as_array(ids))


def _insert_rows(requests: Sequence[GivenRequest]) -> None:
    for request, rows, _ in requests:
        for row in rows:
            row.request_id = request.pk
    copy_instances([row for _, rows, _ in requests for row in rows])


def _values(requests: Sequence[GivenRequest]) -> list[dict[str, Any]]:
    every_row = [row for _, rows, _ in requests for row in rows]
    sql = "SELECT id, number FROM billing_contractline WHERE id = ANY (%s::bigint[])"
    numbers = fetch_dict(sql, as_array(row.line_id for row in every_row))
    products = references_of(Product, {row.product_id for row in every_row if row.product_id})
    accounts = references_of(Account, {given.request.account_id for given in requests if given.request.account_id})
    structures = references_of(Pricing, {row.pricing_id for row in every_row if row.pricing_id})

    def of_row(row: ChangeLine) -> dict[str, Any]:
        names = _ROW_FIELDS if row.line_id else (*_ROW_FIELDS, *(field.name for field in LineTerms._meta.fields))
        return {name: getattr(row, name) for name in names} | {
            "line": numbers.get(row.line_id),
            "product": products.get(row.product_id or 0),
            "pricing": structures.get(row.pricing_id or 0),
        }

    return [
        {name: getattr(request, name) for name in _REQUEST_FIELDS}
        | {"account": accounts.get(request.account_id or 0)}
        | {f"change {number}": of_row(row) for number, row in enumerate(rows, 1)}
        for request, rows, _ in requests
    ]
