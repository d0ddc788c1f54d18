"""Closing months, and the reports that closing makes final: revenue, VAT and MRR."""
