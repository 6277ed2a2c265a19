"""Adding documents to an index, and removing them."""
