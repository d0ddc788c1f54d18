from collections.abc import Sequence
from typing import Any

from background.actors import Actor
from billing.admin.common.base import RecordAdmin
from billing.admin.common.inlines import form_values
from billing.catalogue.records import save_records
from billing.results import OperationResult, Saved


class MasterDataAdmin(RecordAdmin):
    """For companies, accounts and products."""

    def values(self, form: Any) -> dict[str, Any]:
        return form_values(form)

    def save(self, form: Any, formsets: Sequence[Any], actor: Actor) -> OperationResult[Saved]:
        identity = {"id": form.instance.pk} if form.instance.pk else {}
        return save_records(self.model, [self.values(form) | identity], actor)
