class RuleError(ValueError):
    """Something a billing rule does not allow. The message says what to fix."""
