"""What payments say of whose they are. None of it depends on what is open, and so none on the order of matching."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import NamedTuple

from billing.db.receivables import Debit, Money
from billing.db.sql import as_array, fetch, fetch_dict, fetch_set
from billing.receivables import names
from billing.receivables.named_debits import debits_named_by
from billing.receivables.numbers import (
    Finder,
    Reading,
    Trust,
    is_as_written,
    key_of,
    slips,
    tidied,
    trust_in,
)

_MOST_RIVALS = 20  # More come only from a text of nothing but small numbers, and are not worth weighing.
# Jumps from each prefix to the next in the index: “:” sorts after every digit and before every letter.
_PREFIXES = """
    WITH RECURSIVE found (prefix) AS (
        SELECT substring(min(key) FROM '^[^0-9]*') FROM billing_openitem WHERE key <> ''
        UNION ALL
        SELECT (SELECT substring(min(key) FROM '^[^0-9]*') FROM billing_openitem
                WHERE key <> '' AND key > prefix || ':')
        FROM found WHERE prefix IS NOT NULL
    ) SELECT prefix FROM found WHERE prefix IS NOT NULL
"""


def key_prefixes() -> set[str]:
    """What the keys of the open items have before their first digit."""
    return fetch_set(_PREFIXES)


class Known(NamedTuple):
    """A document, or an item from another system."""

    key: str
    id: int
    number: str
    company_id: int
    account_id: int
    currency: str
    total: Decimal


class Mention(NamedTuple):
    known: Known
    trust: Trust
    is_the_payers: bool = False


@dataclass(slots=True)
class Clues:
    payer_id: int | None = None
    # Each list holds the rival readings of one stretch of the text. Most hold one.
    mentions: list[list[Mention]] = field(default_factory=list)
    debits: list[Debit] = field(default_factory=list)
    is_lump: bool = False  # the debits are all those of a collection
    mistyped: set[int] = field(default_factory=set)  # the mentioned items that the payer can hardly mean
    names_other_company: bool = False
    also: list[int] = field(default_factory=list)  # the items that its text names, where `invoice` comes first
    # Documents that do not count, but which a clerk should be shown.
    hints: list[Known] = field(default_factory=list)

    def item_ids(self, *, debits: bool = True) -> set[int]:
        ids = {mention.known.id for rivals in self.mentions for mention in rivals}
        return ids.union(debit.item_id for debit in self.debits) if debits else ids

    def account_ids(self) -> set[int]:
        """The accounts that matching could touch."""
        ids = {mention.known.account_id for rivals in self.mentions for mention in rivals}
        ids.update(debit.account_id for debit in self.debits)
        return ids | {self.payer_id} if self.payer_id else ids


def known_by_key(keys: Iterable[str]) -> dict[str, list[Known]]:
    sql = f"""SELECT {", ".join(Known._fields)} FROM billing_openitem
              WHERE key <> '' AND key = ANY (string_to_array(%s, ' '))"""
    found: dict[str, list[Known]] = {}
    for row in fetch(sql, wanted) if (wanted := " ".join(keys)) else ():
        found.setdefault(row[0], []).append(Known._make(row))
    return found


def accounts_by_iban(ibans: Collection[str]) -> dict[str, list[int]]:
    sql = """
        SELECT iban, array_agg(id) FROM (
            SELECT iban, id FROM billing_account WHERE iban <> '' AND iban = ANY (%s)
            UNION SELECT iban, account_id FROM billing_payerrule WHERE iban = ANY (%s) AND account_id IS NOT NULL
        ) holders GROUP BY iban
    """
    return fetch_dict(sql, list(ibans), list(ibans)) if ibans else {}


def account_names(ids: Collection[int]) -> dict[int, str]:
    sql = "SELECT id, name FROM billing_account WHERE id = ANY (%s::bigint[])"
    return fetch_dict(sql, as_array(ids)) if ids else {}


def find_clues(payments: Sequence[Money]) -> list[Clues]:
    all_clues, name_of = _read(payments)
    _find_slips(payments, all_clues, name_of)
    if both := [(each, clues) for each, clues in zip(payments, all_clues, strict=True) if each.invoice and each.text]:
        for (_, clues), of_text in zip(both, _read([replace(each, invoice="") for each, _ in both])[0], strict=True):
            sure = (first for first, *rivals in of_text.mentions if first.trust == Trust.FULL and not rivals)
            clues.also = [mention.known.id for mention in sure]
    return all_clues


def accounts_at_stake(payments: Sequence[Money]) -> list[set[int]]:
    """For each, those that matching could touch. The costly search for slips adds none."""
    return [clues.account_ids() for clues in _read(payments)[0]]


def _read(payments: Sequence[Money]) -> tuple[list[Clues], dict[int, str]]:
    texts = [tidied(payment.invoice or f"{payment.text};;{payment.bank_references}") for payment in payments]
    read = list(map(Finder(key_prefixes()).readings, texts))
    for payment, text, found in zip(payments, texts, read, strict=True):
        if payment.invoice:
            found.append(Reading(key_of(text), 0, len(text), is_checked=True))
    known = known_by_key({stretch[0] for found in read for stretch in found})
    hits = [[Reading._make(stretch) for stretch in found if stretch[0] in known] for found in read]
    holders = accounts_by_iban({payment.payer_iban for payment in payments} - {""})
    with_names = (found for payment, found in zip(payments, hits, strict=True) if payment.payer)
    name_of = account_names({each.account_id for found in with_names for hit in found for each in known[hit.key]})
    all_clues = []
    for payment, text, spelled in zip(payments, texts, hits, strict=True):
        ids = holders.get(payment.payer_iban, ())
        all_clues.append(clues := Clues(payment.named_account_id or (ids[0] if len(ids) == 1 else None)))
        _add_mentions(clues, payment, text, spelled, known, name_of)
    for position, debits, is_lump in debits_named_by(payments):
        all_clues[position].debits, all_clues[position].is_lump = debits, is_lump
    return all_clues, name_of


def _add_mentions(
    clues: Clues, payment: Money, text: str, hits: list[Reading], known: dict[str, list[Known]], name_of: dict[int, str]
) -> None:
    stretches: list[list[tuple[Reading, Mention]]] = []
    reach, foreign = 0, []
    next_to = defaultdict(list)  # by the position of the character before or after
    for hit in hits if len(hits) > 1 else ():
        next_to[hit.start - 1].append(hit)
        next_to[hit.end].append(hit)
    for hit in sorted(hits, key=lambda hit: hit.start) if len(hits) > 1 else hits:
        for each in known[hit.key]:
            trust = trust_in(text, hit, each.number, next_to[hit.start - 1] + next_to[hit.end])
            if trust and payment.invoice:
                trust = Trust.FULL
            elif trust and payment.bank_references and hit.start > text.rindex(";;"):
                # Payers put all sorts of numbers of their own into the end-to-end id.
                trust = Trust.NONE if hit.key.isdigit() else Trust.IF_IT_AGREES
            if not trust:
                continue
            is_the_payers = clues.payer_id == each.account_id or (
                bool(payment.payer) and not clues.payer_id and names.is_same(payment.payer, name_of[each.account_id])
            )
            if each.currency != payment.currency or payment.company_id not in (None, each.company_id):
                foreign += [each] if trust == Trust.FULL or is_the_payers else []
            else:
                if hit.start >= reach:
                    stretches.append([])
                stretches[-1].append((hit, Mention(each, trust, is_the_payers)))
                reach = max(reach, hit.end)
    clues.mentions = [_rivals(text, stretch) for stretch in stretches]
    if foreign and not stretches:
        clues.hints = foreign
        clues.names_other_company = any(each.currency == payment.currency for each in foreign)


def _rivals(text: str, stretch: list[tuple[Reading, Mention]]) -> list[Mention]:
    """Of readings that overlap, those between which only the payer or the amount can decide."""
    if not 1 < len(stretch) <= _MOST_RIVALS:
        return [mention for _, mention in stretch]
    stretch = [pair for pair in stretch if pair[0].is_checked] or stretch
    written = [pair for pair in stretch if is_as_written(text, pair[0], pair[1].known.number)]
    sure = [hit for hit, mention in written if mention.trust == Trust.FULL]
    stretch = [pair for pair in stretch if not any(_outweighs(hit, *pair, pair in written) for hit in sure)]
    return list({mention.known.id: mention for _, mention in stretch}.values())


def _outweighs(sure: Reading, other: Reading, mention: Mention, is_written: bool) -> bool:
    """UK-INV-7 outweighs INV-7, and A-1-12 outweighs A-11-2. But “INV-1 2” may be INV-12 with a line break."""
    if sure.start == other.start and sure.end == other.end:
        return not is_written
    return mention.trust < Trust.FULL or (sure.start <= other.start and other.end <= sure.end)


def _find_slips(payments: Sequence[Money], all_clues: Sequence[Clues], name_of: dict[int, str]) -> None:
    """A payer names a stranger's invoice, but has one whose number is nearly that, or names it only doubtfully."""

    def is_the_payers(payment: Money, clues: Clues, known: Known) -> bool:
        if clues.payer_id:
            return known.account_id == clues.payer_id
        return names.resembles(payment.payer, name_of[known.account_id])

    suspects = [
        (payment, clues, mention)
        for payment, clues in zip(payments, all_clues, strict=True)
        if clues.payer_id or payment.payer
        for of_all in [sum(rivals[0].known.total for rivals in clues.mentions)]
        for rivals in clues.mentions
        for mention in rivals
        if mention.trust == Trust.FULL or abs(payment.amount) in (mention.known.total, of_all)
        if not is_the_payers(payment, clues, mention.known)
    ]
    near = known_by_key({key for _, _, mention in suspects for key, _ in slips(mention.known.key)})
    name_of = account_names({each.account_id for found in near.values() for each in found}) | name_of
    customers = names.accounts_named_like(
        {payment.payer for payment, clues, each in suspects if each.trust < Trust.FULL and not clues.payer_id}
    )
    for payment, clues, (named, trust, _) in suspects:
        if trust < Trust.FULL and not clues.payer_id and payment.payer in customers:
            clues.mistyped.add(named.id)
        neighbours = [(key, is_swap) for key, is_swap in slips(named.key) if key in near]
        for key, is_swap in neighbours:
            for each in near[key]:
                is_likely = is_swap or _is_likely_meant(each, named, abs(payment.amount), len(neighbours))
                if is_likely and is_the_payers(payment, clues, each) and each.id not in clues.item_ids():
                    clues.mistyped.add(named.id)
                    clues.hints.append(each)


def _is_likely_meant(near: Known, named: Known, amount: Decimal, neighbours: int) -> bool:
    if near.total != named.total and amount in (near.total, named.total):
        return amount == near.total
    # In a series of under a hundred, which gives a number this few neighbours, many are one digit apart by chance.
    return neighbours > 20
