from django.db.models import QuerySet

from background.context import Context
from background.process import register
from billing.invoicing.discarding import discard
from billing.invoicing.documents import lock_with_contracts
from billing.models import Document
from billing.processes.base import DocumentProcess, eligible, report_money


@register
class DiscardBillingDocument(DocumentProcess):
    name = "discard_billing_document"
    label = "Discard Billing Document"
    description = "Discards drafts. What they held is due again."
    needs_selection = True

    def start(self, ctx: Context) -> QuerySet[Document]:
        return Document.objects.filter(status=Document.Status.DRAFT)

    def handle(self, ctx: Context, keys: list[int]) -> None:
        headers, contracts = lock_with_contracts(keys)
        drafts = eligible(ctx, keys, headers, "draft", otherwise="Only a draft can be discarded, and this is {status}.")
        discard([draft.id for draft in drafts], contracts, ctx.actor)
        ctx.add("documents", len(drafts))
        report_money(ctx, drafts)
