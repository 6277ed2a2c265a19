"""Training and decoding on any JAX device: python -m benchmarks.speed.device

It uses random weights, so it needs no download, and neither TensorFlow nor gin.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from benchmarks.speed.common import made_up
from benchmarks.speed.common.timing import side_by_side
from benchmarks.speed.common.training import random_model, stepper
from dsi_t5x.docids.trie import Trie
from dsi_t5x.models.choice import model_class
from dsi_t5x.search.retriever import generate
from dsi_t5x.search.shapes import beam_width
from dsi_t5x.settings import Settings
from dsi_t5x.training.step import choose_batch_size
from tools.common.made_up_docids import made_up_docids

_DOCUMENTS, _INPUT_LENGTH, _QUERY_LENGTH, _HITS = 228_000, 35, 16, 10


def measure(settings: Settings, documents: int = _DOCUMENTS, repeats: int = 10) -> dict[str, float]:
    """Examples trained on a second, and queries answered a second, singly and in batches."""
    if model_class(settings).own_docids:
        table = made_up.passage_docids(documents, settings)
        docids, trie = table.tokens, table.trie
    else:
        trie = Trie.build(docids := made_up_docids(documents, settings.clustering))
    size, rng = choose_batch_size(None), np.random.default_rng(0)
    model, params = random_model(settings, trie)

    targets = settings.network.vocab_size + rng.choice(docids, size)
    batch = made_up.queries(size, _INPUT_LENGTH, settings, rng) | {
        "decoder_input_tokens": np.pad(targets, ((0, 0), (1, 0)))[:, :-1],
        "decoder_target_tokens": targets,
        "decoder_loss_weights": np.ones_like(targets),
    }
    search = lambda x: generate(model, params, trie, x, beam_width(model, trie, _HITS))
    queries = lambda count: made_up.queries(count, _QUERY_LENGTH, settings, rng)
    works: dict[str, tuple[Callable[[Any], object], object, int]] = {
        "training": (stepper(model, params, trie, settings.network.dtype), batch, size),
        "one query": (search, queries(1), 1),
        f"queries by {2 * size}": (search, queries(2 * size), 2 * size),
    }
    return {
        name: count / side_by_side({name: work}, [item] * repeats)[name]
        for name, (work, item, count) in works.items()
    }


if __name__ == "__main__":
    print(f"{_DOCUMENTS:,} made-up docids, on {jax.devices()[0].device_kind}")
    models = {"T5-small": Settings(), **{n: made_up.on_encoder(n) for n in ("pag", "ripor")}}
    for label, usual in models.items():
        for dtype in ("float32", "bfloat16"):
            rates = measure(usual.changed("network", dtype=dtype))
            told = ", ".join(f"{name} {rate:,.1f}" for name, rate in rates.items())
            print(f"{label} in {dtype}, a second: {told}", flush=True)
