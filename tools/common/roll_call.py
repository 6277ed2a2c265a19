"""Prints what JAX sees on this host, and the token that the first host was given.

It is a process of its own because a TPU serves one process, until that ends.
"""

import json
import sys

MARK = "roll call: "


def roll_call(token: int) -> None:
    import jax
    import numpy as np
    from jax.experimental import multihost_utils

    answer = {
        "index": jax.process_index(),
        "hosts": jax.process_count(),
        "devices": jax.device_count(),
        "kind": jax.devices()[0].device_kind,
        "token": int(multihost_utils.broadcast_one_to_all(np.int32(token))),
    }
    print(f"{MARK}{json.dumps(answer)}", flush=True)


if __name__ == "__main__":
    roll_call(int(sys.argv[1]))
