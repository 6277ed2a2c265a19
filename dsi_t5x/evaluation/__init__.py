"""Measures, TREC runs and baselines."""
