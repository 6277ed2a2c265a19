"""Offline jobs, each a small command over the library. Run them from a checkout."""
