"""A third task: each document's last sentence, which the indexing task never reaches.

dsi index CORPUS --out DIR --recipe paper \\
    --gin "import examples.last_sentences" --gin "MIXTURE='with_last_sentences'"
"""

import seqio
import tensorflow as tf

from tasks.dsi import FEATURES, documents_with_docids


def last_sentences(split: str, shuffle_files: bool, seed: int | None = None) -> tf.data.Dataset:
    documents, docids = zip(*documents_with_docids(), strict=True)
    inputs = ["document: " + document.text.rpartition(". ")[2] for document in documents]
    return tf.data.Dataset.from_tensor_slices({"inputs": inputs, "targets": list(docids)})


seqio.TaskRegistry.add(
    "last_sentences",
    source=seqio.FunctionDataSource(last_sentences, splits=["train"]),
    preprocessors=[seqio.preprocessors.tokenize, seqio.preprocessors.append_eos_after_trim],
    output_features=FEATURES,
)
seqio.MixtureRegistry.add(
    "with_last_sentences", [("dsi_indexing", 4), ("dsi_retrieval", 1), ("last_sentences", 2)]
)
