class RuleError(ValueError):
    """Something a billing rule does not allow. The message says what to fix."""


class NothingToChange(RuleError):
    """The contract is already as a change request would have it."""
