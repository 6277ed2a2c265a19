"""The recipe terms: a T5 that generates a few of a passage's words, in any order."""
