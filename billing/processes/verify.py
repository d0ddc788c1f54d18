from collections.abc import Iterator

from django import forms

from background.context import Context
from background.keys import as_text
from background.models import Failure
from background.process import Mode, Process, register
from billing import verify
from billing.db.capacity import limited
from billing.db.sql import references_of, snapshot
from billing.models import Contract
from billing.verify.trust import Trust

MOST_NAMED = 1000  # faults of one subject


@register
class VerifyBooks(Process):
    name = "verify_books"
    label = "Verify the Books"
    description = "Audits the books, and fails each contract or check that is off. It changes nothing."
    transactional = False  # Each scope reads a snapshot of its own, and so locks nothing.
    time_limit = 3600  # Some checks read the whole book.
    default_mode = Mode.QUEUEABLE
    scope_size = verify.SCOPE
    queue_size = 2000

    class Parameters(forms.Form):
        everything = forms.BooleanField(required=False, initial=False, help_text="Audit the closed months too.")

    def start(self, ctx: Context) -> Iterator[verify.Subject]:
        return verify.subjects(Trust(everything=ctx.params["everything"]))

    def execute(self, ctx: Context, keys: list[verify.Subject]) -> None:
        with snapshot(), limited(ctx.divisible):
            # What has failed before is audited in full, or a fault in a closed month would pass for mended.
            doubted = self._failed_before(keys)
            found = verify.audit(doubted, Trust(everything=True)) if doubted else {}
            others = [key for key in keys if key not in doubted]
            found |= verify.audit(others, Trust(everything=ctx.params["everything"]))
        for subject, faults in found.items():
            more = [f"And {len(faults) - MOST_NAMED:,} more."] if len(faults) > MOST_NAMED else []
            ctx.reject(subject, "\n".join([*faults[:MOST_NAMED], *more]))

    def _failed_before(self, keys: list[verify.Subject]) -> list[verify.Subject]:
        if not (failures := Failure.objects.filter(process=self.name)).exists():
            return []
        by_text = {as_text(key): key for key in keys}
        return [by_text[text] for text in failures.filter(key__in=by_text).values_list("key", flat=True)]

    def describe(self, keys: list[verify.Subject]) -> dict[int, str]:
        return references_of(Contract, (key for key in keys if isinstance(key, int)))
