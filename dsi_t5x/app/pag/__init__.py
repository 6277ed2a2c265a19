"""PAG (Zeng et al. 2024): docids that carry the passage, as quantised codes and a set of words."""
