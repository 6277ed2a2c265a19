"""The vocabularies of the inputs and the targets. Docid tokens are numbered after text tokens."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dsi_t5x.docids.trie import END
from dsi_t5x.errors import DsiError
from dsi_t5x.mixture.libraries import seqio, tf
from dsi_t5x.mixture.task_data import TaskData, current, using
from dsi_t5x.models.base import Model
from dsi_t5x.nn.tokenizer import EOS

NO_DOCID = -1
"""What `encode_tf` makes of a text that is no docid. Both runners refuse to train on it."""


class TextVocabulary(seqio.Vocabulary):
    """The data folder's tokenizer, which is the one that search uses."""

    @property
    def eos_id(self) -> int:
        return current().stored.tokenizer.end

    @property
    def unk_id(self) -> None:
        return None

    @property
    def _base_vocab_size(self) -> int:
        return current().first_docid + current().stored.trie.num_tokens

    def _encode(self, s: str) -> Sequence[int]:
        return next(current().stored.tokenizer.encode([s]))

    def _decode(self, ids: Sequence[int]) -> str:
        return current().stored.tokenizer.decode(ids)

    def _encode_tf(self, s: tf.Tensor) -> tf.Tensor:
        encode = functools.partial(self._encode_bytes, current())
        return tf.ensure_shape(tf.numpy_function(encode, [s], tf.int32, stateful=False), [None])

    def _decode_tf(self, ids: tf.Tensor) -> tf.Tensor:
        decode = using(current())(lambda row: self._decode(row.tolist()))
        return tf.numpy_function(decode, [ids], tf.string, stateful=False)

    def _encode_bytes(self, data: TaskData, text: bytes | np.ndarray) -> np.ndarray:
        """TensorFlow calls this on a thread of its own, and cannot pass an error on as it is."""
        try:
            with using(data):
                return np.array(self._encode(tf.compat.as_text(np.asarray(text).item())), np.int32)
        except DsiError:
            return np.array([NO_DOCID], np.int32)


class DocidVocabulary(TextVocabulary):
    """Encodes a docid as `docids.tsv` writes it, such as "7 0", with the end that it needs."""

    @property
    def eos_id(self) -> int:
        return EOS

    def _encode(self, s: str) -> Sequence[int]:
        data = current()
        if (row := data.stored.table.row_of(" ".join(s.split()))) is None:
            raise DsiError(f"{s!r:.40} is no docid of {data.stored.location}; see its docids.tsv")
        target = data.stored.table.target(row)
        target = target[target != END] if data.settings.docids.as_text else target
        return (target + data.first_docid).tolist()

    def _decode(self, ids: Sequence[int]) -> str:
        """Spells a docid, or "" for padding alone. Text cannot pass for a docid."""
        if not any(ids):
            return ""
        first, names = (data := current()).first_docid, data.stored.table.vocabulary
        tokens = (
            names[i - first] if i >= first else f"<text {i}>" for i in ids if i != first + END
        )
        return " ".join(tokens) or "<no tokens>"


FEATURES = {
    "inputs": seqio.Feature(TextVocabulary()),
    "targets": seqio.Feature(DocidVocabulary(), add_eos=False),
}


class FeatureConverter(seqio.EncDecFeatureConverter):
    """Pads the inputs and targets, and what else a model's reader has of them."""

    def __init__(self, model: Model, **options: Any) -> None:
        extra = dict.fromkeys(model.reader.features, self.FeatureSpec(tf.int32))
        super().__init__(passthrough_features=extra, **options)
        self._widths = model.reader.features

    def __call__(self, ds: tf.data.Dataset, task_feature_lengths: Mapping[str, int]) -> Any:
        """SeqIO's evaluator gives the lengths of the inputs and targets alone."""
        lengths = {name: task_feature_lengths[name] for name in self.TASK_FEATURES}
        return super().__call__(ds, {**lengths, **self._widths})
