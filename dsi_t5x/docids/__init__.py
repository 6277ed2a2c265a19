"""Docids: their assignment, their table and their trie."""
