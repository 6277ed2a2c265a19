"""SeqIO and TensorFlow, imported in the order that keeps them quiet and off the accelerators."""

from dsi_t5x.store.quiet_tensorflow import tf

# isort: split
import seqio

__all__ = ["seqio", "tf"]
