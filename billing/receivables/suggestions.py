"""What a waiting payment may be for, the likeliest first. These are guesses, so only a person acts on them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from enum import Enum

from django.db import transaction
from django.db.models import Sum

from billing.db.receivables import ITEMS, Item, Money
from billing.db.sql import as_array, by_reference, fetch, use_indexes
from billing.models import Account, DirectDebit
from billing.receivables import names
from billing.receivables.clues import Clues, account_names, accounts_by_iban, find_clues
from billing.receivables.ledger import oldest_first
from billing.receivables.naming import open_sum
from billing.receivables.numbers import serial_of

MOST_SUGGESTIONS = 5
_MOST_ITEMS, _MOST_WORDS = 200, 20
_DIGITS = re.compile("[0-9]+")
_WORD = re.compile(r"[\w./-]*[0-9][\w./-]*")


class Sign(Enum):
    """What speaks for a suggestion: its weight, and how it reads."""

    NUMBER = 5, "names its number"
    NEAR_NUMBER = 5, "names nearly its number"
    IBAN = 4, "comes from its IBAN"
    ACCOUNT = 4, "names the account"
    SAME_NAME = 3, "same name"
    SIMILAR_NAME = 2, "similar name"
    DIGITS = 2, "has the digits of its number"
    AMOUNT = 2, "same amount"
    ONLY_AMOUNT = 3, "the only one of this amount"


@dataclass
class Suggestion:
    """With neither items nor a collection, the money is the account's credit, or a refund to it."""

    account_id: int | None
    company_id: int | None
    signs: list[Sign]
    items: list[Item] = field(default_factory=list)
    collection: tuple[int, str] | None = None
    account_name: str = ""
    foreign: list[Item] = field(default_factory=list)  # named and owed, but in a currency that this money cannot pay

    @property
    def weight(self) -> int:
        return sum(sign.value[0] for sign in self.signs)

    @property
    def is_strong(self) -> bool:
        return len(self.signs) > 1 and self.weight >= 5

    @property
    def reasons(self) -> str:
        return ", ".join(sign.value[1] for sign in self.signs)


_OF_AMOUNT = f"""
    SELECT i.* FROM unnest(%s::numeric[], %s::text[]) wanted (amount, currency), LATERAL (
        SELECT {ITEMS.select} FROM billing_openitem i
        WHERE open <> 0 AND open = wanted.amount AND i.currency = wanted.currency LIMIT {MOST_SUGGESTIONS}) i
"""
_OF_ACCOUNT = f"""
    SELECT i.* FROM unnest(%s::bigint[]) wanted (id), LATERAL (
        SELECT {ITEMS.select} FROM billing_openitem i
        WHERE account_id = wanted.id AND {{}} ORDER BY id DESC LIMIT {_MOST_ITEMS}) i
"""


@transaction.atomic
def suggest(payments: Sequence[Money]) -> dict[int, list[Suggestion]]:
    if not payments:
        return {}
    use_indexes(allow_bitmaps=True)
    all_clues = find_clues(payments)
    signs = list(_signs_of_accounts(payments, all_clues))
    wanted = {(payment.amount, payment.currency) for payment in payments}
    of_amount: dict[tuple[Decimal, str], list[Item]] = defaultdict(list)
    for item in ITEMS.read(fetch(_OF_AMOUNT, as_array(each for each, _ in wanted), [each for _, each in wanted])):
        of_amount[item.open, item.currency].append(item)
    of_account = _items_of(payments, signs, all_clues)
    lumps, found = _lump_sums(), {}
    for payment, clues, of_payer in zip(payments, all_clues, signs, strict=True):
        same = [item for item in of_amount[payment.amount, payment.currency] if _fits(item, payment)]
        suggestions = [*_for_accounts(payment, clues, of_payer, of_account, same), *_for_lumps(payment, lumps)]
        found[payment.id] = sorted(suggestions, key=lambda each: -each.weight)[:MOST_SUGGESTIONS]
    everything = [suggestion for suggestions in found.values() for suggestion in suggestions]
    name_of = account_names({each.account_id for each in everything if each.account_id})
    for suggestion in everything:
        suggestion.account_name = name_of.get(suggestion.account_id or 0, "")
    return found


def likely_payers(suggestions: Iterable[Suggestion]) -> set[int]:
    """An amount that several invoices have points to nobody."""
    return {each.account_id for each in suggestions if each.account_id and each.signs != [Sign.AMOUNT]}


def _fits(item: Item, payment: Money) -> bool:
    return item.currency == payment.currency and payment.company_id in (None, item.company_id)


def _signs_of_accounts(payments: Sequence[Money], all_clues: Sequence[Clues]) -> Iterator[dict[int, list[Sign]]]:
    words = [_WORD.findall(payment.text[:300].upper())[:_MOST_WORDS] for payment in payments]
    words = [[word.strip("./-") for word in found if len(word) > 3] for found in words]
    referenced = by_reference(Account, {word for found in words for word in found}, "id")
    holders = accounts_by_iban({payment.payer_iban for payment in payments} - {""})
    named = names.accounts_named_like({payment.payer for payment in payments} - {""})
    for payment, clues, found in zip(payments, all_clues, words, strict=True):
        signs: dict[int, list[Sign]] = {key: [] for key in clues.account_ids() if not clues.is_lump}
        signs |= {hint.account_id: [] for hint in clues.hints}
        given = {payment.named_account_id, *(referenced[word][0] for word in found if word in referenced)}
        for sign, ids in ((Sign.IBAN, holders.get(payment.payer_iban, ())), (Sign.ACCOUNT, filter(None, given))):
            for key in ids:
                signs.setdefault(key, []).append(sign)
        for key, name in named.get(payment.payer, ()):
            signs.setdefault(key, []).append(
                Sign.SAME_NAME if names.is_same(payment.payer, name) else Sign.SIMILAR_NAME
            )
        yield signs


def _items_of(
    payments: Sequence[Money], signs: Sequence[Collection[int]], all_clues: Sequence[Clues]
) -> dict[int, dict[int, Item]]:
    """By account: what is open, what is named and, for money out, the invoices that it could be a return of."""
    paid_out = {key for payment, ids in zip(payments, signs, strict=True) if payment.amount < 0 for key in ids}
    named = {
        key for clues in all_clues if not clues.is_lump for key in (*clues.item_ids(), *(h.id for h in clues.hints))
    }
    rows = fetch(_OF_ACCOUNT.format("open <> 0"), as_array({key for ids in signs for key in ids}))
    rows += fetch(_OF_ACCOUNT.format("kind = 'invoice'"), as_array(paid_out))
    rows += fetch(f"SELECT {ITEMS.select} FROM billing_openitem i WHERE id = ANY (%s::bigint[])", as_array(named))
    found: dict[int, dict[int, Item]] = defaultdict(dict)
    for item in ITEMS.read(rows):
        found[item.account_id][item.id] = item
    return found


def _for_accounts(
    payment: Money, clues: Clues, signs: dict[int, list[Sign]], of_account: dict[int, dict[int, Item]], same: list[Item]
) -> Iterator[Suggestion]:
    digits = {run.lstrip("0") for run in _DIGITS.findall(f"{payment.invoice} {payment.text}")}
    named, hinted = clues.item_ids() - clues.mistyped, {hint.id for hint in clues.hints}

    def signs_of(item: Item) -> list[Sign]:
        serial = serial_of(item.number)
        worth = item.open if payment.amount > 0 or item.total < 0 else item.open + item.elsewhere - item.total
        number = Sign.NUMBER if item.id in named else Sign.NEAR_NUMBER if item.id in hinted else None
        number = number or (Sign.DIGITS if serial and serial in digits else None)
        is_only = [item.id] == [each.id for each in same]
        amount = (Sign.ONLY_AMOUNT if is_only else Sign.AMOUNT) if worth == payment.amount else None
        return list(filter(None, (number, amount)))

    for account_id, of_payer in signs.items():
        items = oldest_first(item for item in of_account[account_id].values() if _fits(item, payment))
        if payment.amount > 0:
            usable = [item for item in items if item.open > 0]
        else:
            usable = [item for item in items if item.open < 0 or item.open + item.elsewhere < item.total][::-1]
        is_named = any(key in named or key in hinted for key in of_account[account_id])
        pointed = [Suggestion(account_id, item.company_id, signs_of(item), [item]) for item in usable if signs_of(item)]
        for candidates in ([each.items[0] for each in pointed], usable):
            # An invoice among credits would turn their refund into a return of its payment.
            several = [item for item in candidates if payment.amount > 0 or item.open < 0]
            if len(several) > 1 and open_sum(several) == payment.amount and len({item.book for item in several}) == 1:
                pointed.insert(
                    0, Suggestion(account_id, several[0].company_id, [*signs_of(several[0]), Sign.AMOUNT], several)
                )
                break
        for suggestion in pointed:
            suggestion.signs += of_payer
        yield from sorted(pointed, key=lambda each: -each.weight)[:2]
        if not pointed and (of_payer or is_named):
            company_id = payment.company_id or next((item.company_id for item in usable or items), None)
            owed = (item for item in of_account[account_id].values() if item.id in hinted and item.open > 0)
            foreign = oldest_first(item for item in owed if item.currency != payment.currency and payment.amount > 0)
            yield Suggestion(account_id, company_id, of_payer + [Sign.NUMBER] * is_named, foreign=foreign)
    for item in same:
        if item.account_id not in signs:
            yield Suggestion(item.account_id, item.company_id, signs_of(item), [item])


def _lump_sums() -> list[tuple[int, str, int, Decimal]]:
    pending = DirectDebit.objects.filter(status=DirectDebit.Status.PENDING).exclude(collection__fetched_at=None)
    return list(
        pending.values_list("collection", "collection__reference", "collection__company").annotate(Sum("amount"))
    )


def _for_lumps(payment: Money, lumps: list[tuple[int, str, int, Decimal]]) -> Iterator[Suggestion]:
    for key, reference, company_id, amount in lumps:
        if (amount, "EUR") == (payment.amount, payment.currency) and payment.company_id in (None, company_id):
            yield Suggestion(None, company_id, [Sign.ONLY_AMOUNT], collection=(key, reference))
