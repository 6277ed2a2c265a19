"""The commands behind the tables of `docs/results.md`."""
