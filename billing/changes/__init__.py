"""Change requests and renewals."""
