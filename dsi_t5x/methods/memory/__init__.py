"""The recipe memory: warm, with a memory layer that is looked up by a word and a prefix."""
