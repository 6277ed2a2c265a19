"""An open index: its snapshot, its hits, and the paths that led to them."""
