"""`dsi report`: how an index trained, how it scores, and where it misses."""
