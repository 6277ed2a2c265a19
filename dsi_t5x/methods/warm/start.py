"""The warm start: each node's row is the mean state of the documents beneath it."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Float, Int, PyTree

from dsi_t5x import console
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import NONE
from dsi_t5x.methods.warm.network import NodeT5, unit
from dsi_t5x.models.base import Model
from dsi_t5x.models.passages import TokenizedCorpus
from dsi_t5x.nn.params import Params
from dsi_t5x.nn.rows import Lists
from dsi_t5x.nn.tokenizer import EOS

_WINDOW = 31
"""A document is read in windows of up to this many tokens, about as long as a question."""
_WINDOWS_ON_A_CPU, _WINDOWS_ON_A_CHIP = 32, 256
_SHRINKAGE = 0.5
"""What whitening adds to each eigenvalue, as a share of the states' mean variance."""


def started(
    model: Model, network: NodeT5, params: Params, corpus: TokenizedCorpus, table: DocidTable
) -> Params:
    """Sets the token weights, the whitening and the rows, in one pass over the corpus.

    Whitening shrinks the directions in which the windows of one document differ.
    """
    params = params | {"token_weights": _rarities(corpus, network.config.vocab_size)}
    means, within = _pooled(model, network, params, corpus)
    variances, directions = np.linalg.eigh(within)
    floor = _SHRINKAGE * (variances.mean() + means.var(axis=0).mean()) + 1e-6
    kernel = directions / np.sqrt(variances / floor + 1) @ directions.T
    params |= {"centre": means.mean(axis=0), "whitening": {"kernel": kernel.astype(np.float32)}}
    return _filled(network, params, means, table.paths[corpus.rows_in(table)])


def extended(
    model: Model, network: NodeT5, params: Params, new: TokenizedCorpus, table: DocidTable
) -> Params:
    """Starts the rows of the nodes that `new` documents have added to the trie."""
    means, _ = _pooled(model, network, params, new)
    return _filled(network, params, means, table.paths[new.rows_in(table)])


def _rarities(corpus: TokenizedCorpus, vocab_size: int) -> Float[np.ndarray, " vocab"]:
    """Returns each token's inverse document frequency. The end of an input is in them all."""
    counts = np.zeros(vocab_size, np.float32)
    for tokens in corpus.tokens:
        counts[tokens] += 1  # NumPy counts a repeated index once.
    counts[EOS] = len(corpus.tokens)
    return np.log((len(corpus.tokens) + 1) / (counts + 0.5))


def _filled(
    network: NodeT5,
    params: Params,
    means: Float[np.ndarray, "passages dim"],
    paths: Int[np.ndarray, "passages depth"],
) -> Params:
    """Gives each row that is still zero the direction of the passages beneath its node."""
    old = np.asarray(params["node_rows"]["embedding"])
    states = np.asarray(network.bind({"params": params}).whiten(jnp.asarray(means)))
    sums = np.zeros_like(old)
    for nodes in paths.T:
        np.add.at(sums, nodes[nodes != NONE], states[nodes != NONE])
    rows = np.where(old.any(axis=1, keepdims=True), old, unit(jnp.asarray(sums)))
    return params | {"node_rows": {"embedding": rows}}


def _pooled(
    model: Model, network: NodeT5, params: Params, corpus: TokenizedCorpus
) -> tuple[Float[np.ndarray, "passages dim"], Float[np.ndarray, "dim dim"]]:
    """Returns each passage's mean window state, and the covariance of windows within passages."""
    dim, counts = network.config.emb_dim, np.zeros((len(corpus.tokens), 1), np.float32)
    sums, products = np.zeros((len(counts), dim), np.float32), np.zeros((dim, dim))
    pool = _on_all_devices(network, params)
    with console.progress_bar("Starting the rows", len(counts)) as bar:
        for owners, windows in _blocks(model, corpus):
            states = pool(windows)[: len(owners)]
            np.add.at(sums, owners, states)
            np.add.at(counts, owners, 1)
            products += states.T @ states
            bar.update(owners[-1] + 1 - bar.n)
    means = sums / counts
    return means, (products - sums.T.astype(float) @ means) / counts.sum()


def _blocks(
    model: Model, corpus: TokenizedCorpus
) -> Iterator[tuple[list[int], Int[np.ndarray, "windows inputs"]]]:
    """Yields windows in blocks of one shape, with the place of each window's passage."""
    each = _WINDOWS_ON_A_CPU if jax.default_backend() == "cpu" else _WINDOWS_ON_A_CHIP
    size, prompt = each * jax.device_count(), model.settings.tasks.query_prompt
    windows = (
        (place, window)
        for place, tokens in enumerate(corpus.tokens)
        for window in np.array_split(tokens, max(1, math.ceil(len(tokens) / _WINDOW)))
    )
    while block := list(itertools.islice(windows, size)):
        framed = model.tokenizer.frame(prompt, (window for _, window in block), _WINDOW)
        rows = Lists.of(framed + [[]] * (size - len(block)))
        yield [place for place, _ in block], rows.rows(model.reader.framed_length(_WINDOW))


def _on_all_devices(network: NodeT5, params: Params) -> Callable[[np.ndarray], np.ndarray]:
    """Returns a function that pools a block, split among the devices of all hosts."""
    mesh = Mesh(jax.devices(), ("windows",))
    whole, split = (NamedSharding(mesh, PartitionSpec(*axes)) for axes in ((), ("windows",)))

    def placed(sharding: NamedSharding, array: np.ndarray) -> jax.Array:
        return jax.make_array_from_callback(array.shape, sharding, np.asarray(array).__getitem__)

    @functools.partial(jax.jit, out_shardings=whole)
    def pool(weights: PyTree, windows: Int[Array, "windows inputs"]) -> Float[Array, "windows dim"]:
        bound = network.bind({"params": weights})
        return bound.pool(windows, bound.encode(windows, 0.0))

    needed = {name: params[name] for name in params if name not in ("decoder", "node_rows")}
    weights = jax.tree.map(functools.partial(placed, whole), needed)
    return lambda windows: np.asarray(pool(weights, placed(split, windows)))
