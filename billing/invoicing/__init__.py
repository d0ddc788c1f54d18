"""What is due, and the documents that bill and credit it."""
