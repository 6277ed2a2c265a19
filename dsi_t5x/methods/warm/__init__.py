"""The recipe warm: a T5 with an output row for each trie node, which starts from the corpus."""
