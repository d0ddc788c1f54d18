"""An app with one process that does nothing, so that the engine can be timed alone."""
