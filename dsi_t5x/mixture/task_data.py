"""What SeqIO tasks are made from. Tasks ask for it only when they are used."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import seqio
import tensorflow as tf

from dsi_t5x.docids.trie import END
from dsi_t5x.errors import DsiError
from dsi_t5x.mixture.preprocessors import NUMBERS, ExampleMaker
from dsi_t5x.models.base import Model
from dsi_t5x.models.choice import model_for
from dsi_t5x.models.inputs import count_cut
from dsi_t5x.nn.tokenizer import EOS
from dsi_t5x.settings import Settings
from dsi_t5x.store.stored_index import StoredIndex

RECORDS = {
    "indexing": "indexing",
    "retrieval": "retrieval",
    "chunks": "indexing",
    "generated": "generated",
}
"""The training tasks, and the kind of record that each is made from."""


@dataclasses.dataclass(frozen=True, eq=False)
class TaskData:
    stored: StoredIndex
    model: Model
    cache_dir: str | None = None
    queries: str | None = None
    """A file of queries to run, which becomes the split `infer`."""
    written: Mapping[str, int] | None = None
    """How many records there are of each kind, if not one for each item in the manifest."""

    @classmethod
    def of(cls, stored: StoredIndex) -> Self:
        """A folder's data, under its own settings."""
        return cls(stored, model_for(stored.manifest.settings, stored))

    @property
    def settings(self) -> Settings:
        return self.model.settings

    @functools.cached_property
    def maker(self) -> ExampleMaker:
        return ExampleMaker(self.model, self.stored.trie.depth)

    @property
    def sizes(self) -> Mapping[str, int]:
        return self.written or self.stored.manifest.sizes

    @property
    def rates(self) -> dict[str, float]:
        if not any((rates := self.settings.tasks.rates(self.sizes)).values()):
            raise DsiError(
                "there is nothing to train on; give queries, or raise Tasks.indexing_rate"
            )
        return rates

    def count_cut(self) -> int:
        """How many of the queries that a run trains on are cut. It says so if any are."""
        tasks = self.settings.tasks
        texts = [query.text for query in self.stored.trained_on(tasks).queries]
        texts += [text for own in self.stored.generated_for(tasks).values() for text in own]
        return count_cut(self.model, texts, training=True)

    @property
    def lengths(self) -> dict[str, int]:
        return self.maker.lengths


GetData = Callable[[], TaskData]


class JointVocabulary(seqio.Vocabulary):
    """Text tokens, then docid tokens. Examples arrive as ids, so it serves to decode docids."""

    def __init__(self, data: GetData) -> None:
        super().__init__()
        self._data = data

    @property
    def eos_id(self) -> int:
        return EOS

    @property
    def unk_id(self) -> None:
        return None

    @property
    def _base_vocab_size(self) -> int:
        return self._data().maker.first_docid + len(self._data().stored.table.vocabulary)

    def _encode(self, s: str) -> Sequence[int]:
        return next(self._data().stored.tokenizer.encode([s]))

    def _decode(self, ids: Sequence[int]) -> str:
        """A docid as it is written, and "" for all padding. Text cannot pass for a docid."""
        if not any(ids):
            return ""
        first, names = self._data().maker.first_docid, self._data().stored.table.vocabulary
        tokens = (
            names[i - first] if i >= first else f"<text {i}>" for i in ids if i != first + END
        )
        return " ".join(tokens) or "<no tokens>"

    def _encode_tf(self, s: tf.Tensor) -> tf.Tensor:
        return tf.py_function(lambda text: [self._encode(text.numpy().decode())], [s], tf.int32)

    def _decode_tf(self, ids: tf.Tensor) -> tf.Tensor:
        return tf.py_function(lambda row: self._decode(row.numpy().tolist()), [ids], tf.string)


def features(data: GetData) -> dict[str, seqio.Feature]:
    """One vocabulary for both sides and all tasks, as a mixture requires."""
    tokens = seqio.Feature(JointVocabulary(data), add_eos=False)
    numbers = seqio.Feature(seqio.PassThroughVocabulary(2**31 - 1), add_eos=False)
    return {"inputs": tokens, "targets": tokens, **dict.fromkeys(NUMBERS, numbers)}


class FeatureConverter(seqio.EncDecFeatureConverter):
    """Pads and checks the inputs and targets, and those other features that a model reads."""

    def __init__(self, model: Model, **options: Any) -> None:
        own = dict.fromkeys(model.features, self.FeatureSpec(tf.int32))
        super().__init__(passthrough_features=own, **options)
        self._read = (*self.TASK_FEATURES, *own)

    def __call__(self, ds: tf.data.Dataset, task_feature_lengths: Mapping[str, int]) -> Any:
        return super().__call__(ds, {name: task_feature_lengths[name] for name in self._read})
