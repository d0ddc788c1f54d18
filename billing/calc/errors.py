class RuleError(ValueError):
    """Something a billing rule does not allow. The message says what to fix.

    `field` names the value at fault, and `part` the line, rate or tier that holds it, so that a form or a file can
    point there.
    """

    def __init__(self, message: str, field: str = "", part: object = None) -> None:
        super().__init__(message)
        self.field, self.part = field, part


class Conflict(RuleError):
    """Nothing is wrong with the values themselves, but what is stored stands in their way."""


class NotEligible(RuleError):
    """The operation does not apply to the record, which is a mistake only if someone named it."""


class NothingToDo(RuleError):
    """The record is already as the operation would have it."""
