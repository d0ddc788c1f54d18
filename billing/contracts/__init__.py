"""Contracts with their lines, schedules, usage and totals."""
