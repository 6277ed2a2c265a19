"""The way from a corpus to an index folder."""
