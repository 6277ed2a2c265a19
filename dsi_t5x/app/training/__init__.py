"""The training loop for one machine."""
