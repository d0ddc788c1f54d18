"""Reaching PostgreSQL: connection settings, the private server, the schema's state and dumps."""
