"""Handing mail to its server."""
