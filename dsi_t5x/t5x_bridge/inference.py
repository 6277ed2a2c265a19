"""What `t5x.infer` writes: a line of ranked ids and scores for each query."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import seqio
import tensorflow as tf

from dsi_t5x.mixture.metrics import ranking
from dsi_t5x.store import remote


def write_rankings(
    path: str,
    inferences: tuple[Sequence[Any], Mapping[str, Any]],
    task_ds: tf.data.Dataset,
    mode: str,
    vocabulary: seqio.Vocabulary,
) -> None:
    """Lines like `{"query_id": "q1", "hits": [{"id": "d7", "docid": "3 0", "score": -0.4}]}`."""
    decodes, aux = inferences
    lines = []
    for example, beams, scores in zip(
        task_ds.as_numpy_iterator(), decodes, aux["scores"], strict=True
    ):
        ranked = ranking([vocabulary.decode(beam) for beam in beams])
        hits = [
            {"id": name, "docid": docid, "score": score}
            for (name, docid), score in zip(ranked, reversed(scores), strict=False)
        ]
        lines.append(json.dumps({"query_id": example["id"].decode(), "hits": hits}) + "\n")
    remote.write_text(path, "".join(lines))
