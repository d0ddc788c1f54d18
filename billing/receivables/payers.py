"""Rules for the future: whose an IBAN is, and which payments are not a customer's."""

from collections.abc import Collection

from django.db import transaction

from background.actors import Actor
from billing.calc.errors import RuleError
from billing.db.receivables import Money
from billing.history.permissions import check_may
from billing.history.trail import edit, record
from billing.models import PayerRule
from billing.receivables.numbers import key_of

SHORTEST_TEXT = 4


class IgnoringRules:
    def __init__(self) -> None:
        rules = PayerRule.objects.filter(account=None).values_list("iban", "payer", "text")
        self._rules = [(iban, key_of(payer), key_of(text)) for iban, payer, text in rules]

    def apply_to(self, payment: Money) -> bool:
        """All that a rule gives must agree, whatever the case, spacing and punctuation."""
        payer, text = key_of(payment.payer), key_of(payment.text)
        return any(
            iban in ("", payment.payer_iban) and name in ("", payer) and words in text
            for iban, name, words in self._rules
        )


@transaction.atomic
def add_rule(*, account_id: int | None = None, iban: str = "", payer: str = "", text: str = "", actor: Actor) -> None:
    """With an account, the IBAN is one more of that account's. Its mandate keeps the IBAN that it has."""
    check_may(actor, "add", PayerRule)
    if text and len(key_of(text)) < SHORTEST_TEXT:
        raise RuleError(f"Give at least {SHORTEST_TEXT} letters or digits, or the rule would take too much.", "text")
    if not (iban or key_of(payer) or text):
        raise RuleError("A rule needs an IBAN, a payer or some text to go by.")
    rule, created = PayerRule.objects.get_or_create(account_id=account_id, iban=key_of(iban), payer=payer, text=text)
    if created:
        record(actor, [edit("payer_rule", rule.pk, str(rule), None, _values(rule))])


@transaction.atomic
def delete_rules(ids: Collection[int], actor: Actor) -> None:
    check_may(actor, "delete", PayerRule)
    rules = PayerRule.objects.filter(pk__in=ids)
    record(actor, [edit("payer_rule", rule.pk, str(rule), _values(rule), None) for rule in rules])
    rules.delete()


def _values(rule: PayerRule) -> dict[str, str]:
    account = rule.account.reference if rule.account else ""
    return {"account": account, "iban": rule.iban, "payer": rule.payer, "text": rule.text}
