"""Documents on their way out: PDF, e-invoice and e-mail."""
