"""Knowing a change request again, so that the same file twice changes nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from django.db.models import F

from billing.changes.routing import GivenRequest
from billing.contracts.subscriptions import term_ids
from billing.imports.faults import BadCell
from billing.models.changes import ChangeLine, ChangeRequest

# The fields of a ChangeLine that hold just what the column of the same name does.
AS_GIVEN = (
    *("effective_date", "end_date", "quantity", "unit_price", "discount_percent", "discount_until", "renew"),
    *("description", "billing_type", "billing_term", "charge_term", "billing_anchor", "timing"),
)


class EarlierRequests:
    """What has been asked, and not rejected, in the subscriptions of some contracts."""

    def __init__(self, contract_ids: Iterable[int]) -> None:
        self._terms = term_ids(contract_ids)
        requests = ChangeRequest.objects.filter(contract__in={key for terms in self._terms.values() for key in terms})
        requests = requests.exclude(status=ChangeRequest.Status.REJECTED).defer("effect")
        rows = defaultdict(list)
        for row in ChangeLine.objects.filter(request__in=requests).annotate(number=F("line__number")):
            rows[row.request_id].append(row)
        self._contents: dict[int, dict[int, object]] = defaultdict(dict)  # by contract and request
        for request in requests:
            given = GivenRequest(request, rows[request.pk], [row.number for row in rows[request.pk]])
            self._contents[request.contract_id][request.pk] = _content(given)

    def is_repeat(self, given: GivenRequest, reference: str) -> bool:
        terms, content = self._terms[given.request.contract_id], _content(given)
        earlier = {key: asked for term in terms for key, asked in self._contents[term].items()}
        if content not in earlier.values():
            return False
        if content != earlier[max(earlier)]:
            # An old file imported by mistake would undo the later changes, and a repeat on purpose must not be lost.
            fault = "had this change before, and others since. To repeat it, give it another reason."
            raise BadCell(f"{reference} {fault}", "contract")
        return True


def _content(given: GivenRequest) -> object:
    """Equal for requests that ask for the same."""
    request, rows, numbers = given
    changes = Counter(
        (number, row.product_id, row.pricing_id, *(getattr(row, name) for name in AS_GIVEN), *row.tax_codes)
        for row, number in zip(rows, numbers, strict=True)
    )
    since = request.effective_date if request.percent is None else None
    return request.reason, request.end_date, request.refund, request.account_id, request.purchase_order, since, changes
