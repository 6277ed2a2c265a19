"""Records into inputs and targets: the paper's document representations and indexing methods."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np

from dsi_t5x.docids.trie import END
from dsi_t5x.mixture.rows import Lists, Random, Rows, distinct, fitted, joined
from dsi_t5x.mixture.span_corruption import corrupt_spans, longest_spans
from dsi_t5x.models.base import NEGATIVES, QUERY_WORDS, Model
from dsi_t5x.models.inputs import Input, document_words, word_features

Records = Callable[[str], Lists]
"""Reads one feature of a batch of records."""
Examples = dict[str, Rows]
NUMBERS = ("is_document", "words", "positions", "negatives", "margins")
"""The features beside the inputs and targets. An example that has no use for one has zeros."""


@dataclasses.dataclass(frozen=True)
class ExampleMaker:
    """Makes examples in the joint vocabulary. Each begins with a prompt that names its task."""

    model: Model
    depth: int
    """The length of the longest docid."""

    @property
    def first_docid(self) -> int:
        return self.model.settings.network.vocab_size

    @functools.cached_property
    def prompts(self) -> dict[str, Sequence[int]]:
        tasks, encode = self.model.settings.tasks, self.model.tokenizer.encode_prompt
        return {k: encode(getattr(tasks, f"{k}_prompt")) for k in ("document", "docid", "query")}

    @functools.cached_property
    def lengths(self) -> dict[str, int]:
        """Sequence lengths that cut no example."""
        tasks, depth, prompts = self.model.settings.tasks, self.depth, self.prompts
        text = tasks.document_length
        document, docid = len(prompts["document"]) + text, len(prompts["docid"]) + depth
        inputs, targets = {
            "inputs2targets": (document, 0),
            "targets2inputs": (docid, text + 1),
            "bidirectional": (max(document, docid), text + 1),
            "span_corruption": (document + depth, longest_spans(depth + text) + 1),
        }[tasks.indexing_method]
        query = len(prompts["query"]) + tasks.query_length
        chunk = document if tasks.chunk_rate else 0
        inputs, targets = max(inputs, query, chunk) + 1, max(targets, depth)
        widths = 1, QUERY_WORDS, QUERY_WORDS, NEGATIVES * depth, NEGATIVES
        return {"inputs": inputs, "targets": targets, **dict(zip(NUMBERS, widths, strict=True))}

    def retrieval(self, records: Records, random: Random) -> Examples:
        """A query and its document's docid, with a few of a teacher's negatives."""
        tasks, query = self.model.settings.tasks, records("text")
        if tasks.reads_histories:
            latest = np.maximum(query.lengths - tasks.query_length, 0)
            text = self._joint(query).rows(tasks.query_length, latest)
        else:
            text = query.rows(tasks.query_length)
        examples = self._examples("query", text, self._docids(records))
        for name in {"words", "positions"}.intersection(self.model.features):
            examples[name] = records(name).rows(QUERY_WORDS)
        if "margins" in self.model.features:
            margins, negatives = records("margins"), records("negatives")
            drawn = distinct(random(NEGATIVES), margins.lengths).T
            drawn = np.where(
                np.arange(NEGATIVES)[:, None] < margins.lengths, drawn, margins.lengths
            )
            examples["margins"] = np.hstack([margins.rows(1, own) for own in drawn])
            examples["negatives"] = np.hstack(
                [negatives.rows(self.depth, self.depth * own) for own in drawn]
            )
        return examples

    def chunk(self, records: Records, random: Random) -> Examples:
        """A random run of a document's tokens, and its docid."""
        text = self._random_run(self._trained_on(records("text")), random)
        return self._examples("document", text, self._docids(records))

    def indexing(self, records: Records, random: Random) -> Examples:
        """The examples of the chosen indexing method."""
        tokenizer, end = self.model.tokenizer, [self.model.tokenizer.end]
        text, docid = self._represent(records, random), self._docids(records)

        def inputs2targets() -> Examples:
            return self._examples("document", text, docid)

        def targets2inputs() -> Examples:
            return self._examples("docid", docid, joined(text, end))

        def bidirectional() -> Examples:
            is_heads, heads, tails = random(1) < 0.5, inputs2targets(), targets2inputs()
            return {name: np.where(is_heads, heads[name], tails[name]) for name in heads}

        def span_corruption() -> Examples:
            kept, spans = corrupt_spans(joined(docid, text), tokenizer.size - 1, random)
            return self._examples("document", kept, joined(spans, end))

        methods = (inputs2targets, targets2inputs, bidirectional, span_corruption)
        return {m.__name__: m for m in methods}[self.model.settings.tasks.indexing_method]()

    def _represent(self, records: Records, random: Random) -> Rows:
        """The first tokens (direct), the first of the term set (set) or a random run (inverted)."""
        tasks = self.model.settings.tasks
        tokens = self._trained_on(records("terms" if tasks.representation == "set" else "text"))
        if tasks.representation == "inverted":
            return self._random_run(tokens, random)
        return tokens.rows(tasks.document_length)

    def _trained_on(self, tokens: Lists) -> Lists:
        """All but the held-out span. A document that is no more than that keeps it."""
        kept = tokens.lengths - self.model.settings.tasks.held_out_length
        return tokens._replace(lengths=np.where(kept > 0, kept, tokens.lengths))

    def _random_run(self, tokens: Lists, random: Random) -> Rows:
        length = self.model.settings.tasks.document_length
        starts = np.maximum(tokens.lengths - length, 0) + 1
        return tokens.rows(length, (random(1)[:, 0] * starts).astype(int))

    def _docids(self, records: Records) -> Rows:
        docids = self._joint(records("docid")).rows(self.depth)
        if self.model.settings.docids.as_text:  # Each has ended already, in `</s>`.
            docids[docids == self.first_docid + END] = 0
        return docids

    def _joint(self, docids: Lists) -> Lists:
        return docids._replace(values=docids.values + self.first_docid)

    def _examples(self, prompt: str, inputs: Rows, targets: Rows) -> Examples:
        inputs = joined(self.prompts[prompt], inputs, [self.model.tokenizer.end])
        examples = {"inputs": inputs, "targets": targets}
        examples |= {name: np.zeros((len(inputs), 1), np.int32) for name in NUMBERS}
        examples["is_document"][:] = prompt != "query"
        if prompt != "query" and self.model.reads_document_words:
            found = document_words(self.model, inputs.tolist())
            examples |= word_features([Input([], *own) for own in found], QUERY_WORDS)
        return {name: fitted(examples[name], width) for name, width in self.lengths.items()}
