# Exit codes.
FAILED, REFUSED, INTERRUPTED = 1, 2, 130


class SetupError(Exception):
    """Something an operator has to put right. The message says what, in one line."""


def one_line(text: object) -> str:
    return " ".join(str(text).split())
