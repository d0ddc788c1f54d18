"""Who owes what: open items, payments and their matching, reminders and direct debits."""
