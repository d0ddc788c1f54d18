"""The operating-system side: supervised django-q2 clusters and their periodic duties."""
