"""Which documents are mailed."""

from django.db.models import Q

from billing.models import Document
from billing.models.parties import SendAs

# Of documents: those that Send Documents leaves alone, and that nobody need wait for.
NEVER_MAILED = Q(total=0) | Q(account__send_as=SendAs.NONE)


def why_never_mailed(document: Document) -> str:
    if not document.total:
        return "It is for nothing, so it is not mailed."
    if document.account.send_as == SendAs.NONE:
        return f"The account {document.account.reference} is not sent its documents."
    return ""
