"""Rows in bulk: COPY, set updates, and one column map for each table."""
