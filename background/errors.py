class Refused(Exception):
    """A request was turned down before anything changed. The message tells the user why."""
