"""The process's memory, set up for XLA on a CPU."""

import ctypes
import gc
import importlib.util
import platform

_ACCELERATORS = "libtpu", "jax_plugins"
_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # From malloc.h.


def keep_freed_memory(one_heap: bool = True) -> None:
    """Has Python collect seldom, and glibc keep what is freed. Call it before JAX starts threads.

    Importing and tracing make many objects and little garbage. And glibc would otherwise map and
    fault in 250 MB at each training step. One heap that never shrinks does not suit the hundreds of
    threads on an accelerator's host, so glibc is left alone wherever JAX is installed for one.
    The tokenizer's threads wait for each other in one heap too, so a command that only tokenises
    goes twice as fast without it.
    """
    gc.set_threshold(100_000)
    if platform.libc_ver()[0] == "glibc" and not any(map(importlib.util.find_spec, _ACCELERATORS)):
        for option, value in ((_TRIM_THRESHOLD, -1), (_MMAP_MAX, 0), (_ARENA_MAX, int(one_heap))):
            ctypes.CDLL(None).mallopt(option, value)
