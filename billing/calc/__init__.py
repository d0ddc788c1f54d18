"""The billing rules as pure functions: no Django, no database, no clock."""
