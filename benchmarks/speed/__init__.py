"""The commands behind the tables of `docs/speed.md`."""
