"""Beam search over a tree. It knows a scoring callback and no model."""
