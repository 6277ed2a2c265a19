"""The fast network's first weights, worked out from the corpus with no query and no decoder."""
