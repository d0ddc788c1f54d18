"""Documents as PDFs and e-invoices."""
