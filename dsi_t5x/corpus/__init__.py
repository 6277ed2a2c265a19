"""Documents, queries and judgements, and a reader for each file format."""
