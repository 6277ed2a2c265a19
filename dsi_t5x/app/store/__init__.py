"""Writes an index folder, and reads the parts of it that training does not need."""
