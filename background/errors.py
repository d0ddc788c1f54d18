class Refused(Exception):
    """A request was turned down before anything changed. The message tells the user why."""


class Unavailable(Refused):
    """A process cannot run as things are set up. A routine skips such a step with a note, and goes on."""
