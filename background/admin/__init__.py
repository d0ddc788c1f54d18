"""The engine's pages, and the means by which other apps' pages start runs."""

from background.admin import routine_runs, routines, runs, settings  # noqa: F401
