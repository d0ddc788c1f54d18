"""Loads and saves what the processes share, a whole scope at a time.

Whatever writes here runs inside the caller's transaction and takes its locks in one order, each sorted by id:
contracts, documents, number series. What has been billed for a contract changes only under that contract's lock.
"""
