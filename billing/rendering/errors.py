class CannotRender(Exception):
    """A document cannot be had in the form asked for. The message says why."""
