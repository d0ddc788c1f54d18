"""The HTTP API: one more door to the operations. Only the web server imports it."""
