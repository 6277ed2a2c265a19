"""The trie's step, beside STATIC's: python -m benchmarks.speed.constraint

STATIC is github.com/youtube/static-constraint-decoding, which must be installed. Both sides search
the same random docids with the same logits, which are made beforehand and cost next to nothing.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from static_decoding.csr_utils import build_static_index
from static_decoding.decoding_jax import sparse_transition_jax

from benchmarks.speed.common.timing import side_by_side
from dsi_t5x.command_line import new_app, run
from dsi_t5x.decoding.beam_search import Level, Scorer, beam_search
from dsi_t5x.docids.trie import Trie

app = new_app()


def _logits(tokens: jax.Array, table: jax.Array) -> tuple[jax.Array, jax.Array]:
    """STATIC's form of a model, in which the table takes the place of the random key."""
    return table[tokens], table


@functools.partial(jax.jit, static_argnums=(0, 1))
def _ours(batch: int, beams: int, trie: Trie, table: jax.Array) -> jax.Array:
    def score(nodes: jax.Array, children: jax.Array, level: Level, cache: None) -> tuple:
        log_probs = jax.nn.log_softmax(table[jnp.maximum(trie.tokens(nodes) - 1, 0)])
        return jnp.take_along_axis(log_probs, trie.tokens(children) - 1, -1, mode="clip"), cache

    found = beam_search(Scorer(trie, score, None), batch=batch, num_beams=beams)
    return trie.tokens(found.paths) - 1


@app.command()
def constraint(
    docids: int = 1_000_000, codes: int = 2_048, length: int = 8, batch: int = 2, beams: int = 70
) -> None:
    """Print each side's milliseconds a step."""
    rng = np.random.default_rng(0)
    tokens = np.unique(rng.integers(codes, size=(docids, length), dtype=np.int32), axis=0)
    sparse, starts, widths, *dense = build_static_index(tokens, codes)
    sizes = batch, beams, beams, 0, length, codes, widths
    arrays = jax.device_put([sparse, starts, *dense])
    sides: dict[str, Callable[[jax.Array], jax.Array]] = {
        "ours": functools.partial(_ours, batch, beams, Trie.build(tokens + 1)),
        "STATIC": lambda table: sparse_transition_jax(_logits, table, *sizes, *arrays),
    }
    table = jnp.asarray(rng.standard_normal((codes, codes), np.float32))
    print("The same docids:", np.array_equal(sides["ours"](table), sides["STATIC"](table)))
    for name, seconds in side_by_side(sides, [table] * 200).items():
        print(f"{name}: {1_000 * seconds / length:.3f} ms")


if __name__ == "__main__":
    run(app)
