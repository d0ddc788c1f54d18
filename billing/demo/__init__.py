"""A made-up software company with a year of history, loaded and billed through the product's own imports and runs."""
