"""Building an index, and adding and removing documents."""
