"""Sending mail: what is still to be sent, to whom, how fast, and what came of it."""
