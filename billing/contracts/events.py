from billing.db.contracts import DraftContract
from billing.history.trail import Fact, Values


def happened(contract: DraftContract, action: str, old: Values | None = None, new: Values | None = None) -> Fact:
    return Fact("contract", action, contract.id, contract.reference, old, new, contract.id)
