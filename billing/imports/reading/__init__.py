"""From the bytes of a CSV or xlsx file to rows of checked values."""
