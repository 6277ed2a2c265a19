"""The Neural Corpus Indexer (Wang et al. 2022)."""
