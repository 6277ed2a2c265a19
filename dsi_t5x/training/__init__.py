"""The one-machine training loop."""
