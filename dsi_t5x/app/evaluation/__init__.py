"""Scores an index beside its baselines, compares runs, and writes the report."""
