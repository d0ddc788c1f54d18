"""The trail: who did what, with old and new values."""
