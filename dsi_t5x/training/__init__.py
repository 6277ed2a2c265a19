"""What both runners train with: the optimizers, the widths of a batch, and the pace."""
