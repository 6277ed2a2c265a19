"""Records into inputs and targets: the paper's document representations and indexing methods."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Self

import numpy as np
import tensorflow as tf

from dsi_t5x.mixture.span_corruption import corrupt_spans, longest_spans
from dsi_t5x.models.base import NEGATIVES, QUERY_WORDS, Model
from dsi_t5x.models.inputs import document_words, reads_document_words
from dsi_t5x.settings import Tasks

Example = Mapping[str, tf.Tensor]
NUMBERS = ("is_document", "words", "positions", "negatives", "margins")
"""The features beside the inputs and targets. An example that has no use for one has `[0]`."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExampleMaker:
    """Makes examples in the joint vocabulary. Each begins with a prompt that names its task."""

    tasks: Tasks
    document_prompt: Sequence[int]
    docid_prompt: Sequence[int]
    query_prompt: Sequence[int]
    first_docid: int
    first_sentinel: int
    end: int
    document_words: Callable[[Sequence[int]], tuple[list[int], list[int]]] | None

    @classmethod
    def create(cls, model: Model) -> Self:
        tasks, tokenizer = model.settings.tasks, model.tokenizer
        return cls(
            tasks=tasks,
            document_prompt=tokenizer.encode_prompt(tasks.document_prompt),
            docid_prompt=tokenizer.encode_prompt(tasks.docid_prompt),
            query_prompt=tokenizer.encode_prompt(tasks.query_prompt),
            first_docid=model.settings.network.vocab_size,
            first_sentinel=tokenizer.size - 1,
            end=tokenizer.end,
            document_words=functools.partial(document_words, model)
            if reads_document_words(model)
            else None,
        )

    def lengths(self, depth: int) -> dict[str, int]:
        """Sequence lengths that cut no example, given the longest docid."""
        text = self.tasks.document_length
        document, docid = len(self.document_prompt) + text, len(self.docid_prompt) + depth
        inputs, targets = {
            "inputs2targets": (document, 0),
            "targets2inputs": (docid, text + 1),
            "bidirectional": (max(document, docid), text + 1),
            "span_corruption": (document + depth, longest_spans(depth + text) + 1),
        }[self.tasks.indexing_method]
        query = len(self.query_prompt) + self.tasks.query_length
        chunk = document if self.tasks.chunk_rate else 0
        inputs, targets = max(inputs, query, chunk) + 1, max(targets, depth)
        widths = 1, QUERY_WORDS, QUERY_WORDS, NEGATIVES * depth, NEGATIVES
        return {"inputs": inputs, "targets": targets, **dict(zip(NUMBERS, widths, strict=True))}

    def retrieval(self, record: Example, seed: tf.Tensor) -> Example:
        text = record["text"][: self.tasks.query_length]
        example = self._example(self.query_prompt, text, record["docid"] + self.first_docid, 0)
        count = tf.size(record["margins"])
        drawn = tf.random.experimental.stateless_shuffle(tf.range(count), seed)[:NEGATIVES]
        depth = tf.size(record["negatives"]) // tf.maximum(count, 1)
        return {
            **example,
            "words": record["words"],
            "positions": record["positions"],
            "negatives": tf.reshape(
                tf.gather(tf.reshape(record["negatives"], [count, depth]), drawn), [-1]
            ),
            "margins": tf.gather(record["margins"], drawn),
        }

    def chunk(self, record: Example, seed: tf.Tensor) -> Example:
        """A random run of a document's tokens, and its docid."""
        text = self._random_run(self._trained_on(record["text"]), seed)
        return self._example(self.document_prompt, text, record["docid"] + self.first_docid)

    def indexing(self, record: Example, seed: tf.Tensor) -> Example:
        """One example of the chosen indexing method."""
        seeds = tf.random.split(seed)
        text, docid = self._represent(record, seeds[0]), record["docid"] + self.first_docid

        def inputs2targets() -> Example:
            return self._example(self.document_prompt, text, docid)

        def targets2inputs() -> Example:
            return self._example(self.docid_prompt, docid, self._ended(text))

        def bidirectional() -> Example:
            heads = tf.random.stateless_uniform([], seeds[1]) < 0.5
            return tf.cond(heads, inputs2targets, targets2inputs)

        def span_corruption() -> Example:
            kept, spans = corrupt_spans(tf.concat([docid, text], 0), self.first_sentinel, seeds[1])
            return self._example(self.document_prompt, kept, self._ended(spans))

        methods = (inputs2targets, targets2inputs, bidirectional, span_corruption)
        return {method.__name__: method for method in methods}[self.tasks.indexing_method]()

    def _represent(self, record: Example, seed: tf.Tensor) -> tf.Tensor:
        """The first tokens (direct), the first of the term set (set) or a random run (inverted)."""
        tokens = self._trained_on(record["terms" if self.tasks.representation == "set" else "text"])
        if self.tasks.representation == "inverted":
            return self._random_run(tokens, seed)
        return tokens[: self.tasks.document_length]

    def _trained_on(self, tokens: tf.Tensor) -> tf.Tensor:
        """All but the held-out span. A document that is no more than that keeps it."""
        kept = tf.size(tokens) - self.tasks.held_out_length
        return tokens[: tf.where(kept > 0, kept, tf.size(tokens))]

    def _random_run(self, tokens: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        length = self.tasks.document_length
        starts = tf.maximum(tf.size(tokens) - length, 0) + 1
        start = tf.random.stateless_uniform([], seed, 0, starts, tf.int32)
        return tokens[start : start + length]

    def _example(
        self, prompt: Sequence[int], inputs: tf.Tensor, targets: tf.Tensor, is_document: int = 1
    ) -> Example:
        prompted = self._ended(tf.concat([tf.constant(prompt, tf.int32), inputs], 0))
        others = dict.fromkeys(NUMBERS, tf.constant([0])) | {
            "is_document": tf.constant([is_document])
        }
        if is_document and (read := self.document_words):
            words = lambda ids: [np.array(own, np.int32) for own in read(ids.tolist())]
            found = tf.numpy_function(words, [prompted], [tf.int32] * 2, stateful=False)
            others["words"], others["positions"] = (tf.reshape(own, [-1]) for own in found)
        return {"inputs": prompted, "targets": targets, **others}

    def _ended(self, tokens: tf.Tensor) -> tf.Tensor:
        return tf.concat([tokens, [self.end]], 0)
