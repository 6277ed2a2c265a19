"""Judging a finished index: its scores, the paths of its searches, and the report."""
