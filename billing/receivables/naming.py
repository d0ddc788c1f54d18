"""Which of the documents that a payment seems to name count."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from decimal import Decimal

from billing.db.receivables import Item
from billing.models import Payment
from billing.receivables.clues import Clues, Mention
from billing.receivables.numbers import Trust

Reason = Payment.Reason


class Waits(Exception):
    """The payment is left to a person. Nothing has been written for it."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


def open_sum(items: Iterable[Item]) -> Decimal:
    return sum([item.open for item in items], Decimal(0))


def named_items(amount: Decimal, clues: Clues, items: Mapping[int, Item]) -> list[Item]:
    """Open or not. `amount` is negative for money that goes back."""
    counting: dict[int, Item] = {}
    doubtful: dict[int, Item] = {}
    for rivals in clues.mentions:
        if mention := rivals[0] if len(rivals) == 1 else _best_of(rivals, amount, items):
            counts = mention.trust == Trust.FULL or mention.is_the_payers
            (counting if counts else doubtful)[mention.known.id] = items[mention.known.id]
    named = list(counting.values())
    if others := [item for key, item in doubtful.items() if key not in counting]:
        named += _making_up(amount, named, others)
    if clues.mistyped and any(item.id in clues.mistyped for item in named):
        raise Waits(Reason.SLIP)
    return named


def _worth(item: Item, amount: Decimal) -> Decimal:
    """What a payment in this direction would come to if it were for all of the item."""
    return item.open if amount > 0 else item.open + item.elsewhere - item.total


def _best_of(rivals: list[Mention], amount: Decimal, items: Mapping[int, Item]) -> Mention | None:
    best = [mention for mention in rivals if mention.is_the_payers] or rivals
    if len(best) > 1:
        # By its total too, or a duplicate of a paid invoice would go to a rival of the same amount.
        best = [each for each in best if abs(amount) in (each.known.total, abs(_worth(items[each.known.id], amount)))]
    if len(best) == 1:
        return best[0]
    if best or any(mention.trust == Trust.FULL or mention.is_the_payers for mention in rivals):
        raise Waits(Reason.AMBIGUOUS)
    return None


def _making_up(amount: Decimal, named: list[Item], doubtful: list[Item]) -> list[Item]:
    """Those that make the amount agree: one of them, all of one account, or all."""
    missing = amount - sum(_worth(item, amount) for item in named)
    doubtful = [item for item in doubtful if _worth(item, amount)]
    if named:
        doubtful = [item for item in doubtful if any(item.account_id == each.account_id for each in named)]
    by_account = defaultdict(list)
    for item in doubtful:
        by_account[item.account_id].append(item)
    choices = {tuple(choice) for choice in (*([item] for item in doubtful), *by_account.values(), doubtful) if choice}
    fitting = [choice for choice in choices if sum(_worth(item, amount) for item in choice) == missing]
    if len(fitting) > 1:
        raise Waits(Reason.AMBIGUOUS)
    return list(fitting[0]) if fitting else []
