"""Who sells what to whom: companies, accounts, products, prices and tax."""
