"""Flax networks, tokenizers, pretrained weights and the loss."""
