"""Texts in, ranked documents out: a model joined to beam search."""

import dataclasses
import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dsi_t5x import console, limits
from dsi_t5x.app.search import programs, shapes
from dsi_t5x.decoding.beam_search import hold_paths
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import Trie
from dsi_t5x.models.base import Batch, Model
from dsi_t5x.models.decoding import Decoded, beam_width, decode
from dsi_t5x.models.growth import GrowingModel
from dsi_t5x.models.passages import Pairs
from dsi_t5x.models.reader import Input, feature_lists
from dsi_t5x.nn.batching import run_batches
from dsi_t5x.nn.params import Params
from dsi_t5x.nn.text_encoder import embed

_MORE_ON_ACCELERATORS = 8
_LONG_FEATURE = 1_024
_HELD = 16
"""The docids that are scored in one pass over a query."""

Vector = Float[np.ndarray, " dim"]


@runtime_checkable
class HasVectors(Protocol):
    """A model whose docids encode their passages' vectors."""

    def passage_vector(self, params: Params, trie: Trie, row: int) -> Vector: ...


class Candidate(NamedTuple):
    """A generated docid. `row` is its place in the docid table, or NONE if it is invalid."""

    row: int
    score: float


@dataclasses.dataclass(frozen=True)
class Retriever:
    """Ranks documents. `dsi search`, `dsi eval` and the checks during training all use it."""

    model: GrowingModel
    params: Params
    trie: Trie

    def constrained(self) -> Self:
        """The same, but generating valid docids alone."""
        return dataclasses.replace(self, model=self.model.changed("decoding", constrained=True))

    def beams(self, k: int) -> int:
        """The width of a search for `k` hits."""
        return beam_width(self.model, self.trie, k)

    def warm_up(self, batch: int) -> None:
        """Compiles what a search of one query needs, and one of exactly `batch` queries."""
        end, lengths = [self.model.tokenizer.end], shapes.input_lengths(self.model)
        for length, count in itertools.product(lengths, {1, batch}):
            self.rank([Input(end * length)] * count, 1)
        if self._longest > lengths[-1]:
            self.rank([Input(end * self._longest)], 1)
        width = self.beams(1)
        while width < max(limits.K, self._docids) and self.beams(width + 1) > width:
            self.rank([Input(end)], width := self.beams(width + 1))

    def search(
        self, texts: Sequence[str], k: int, label: str | None = None
    ) -> list[list[Candidate]]:
        """Up to `k` documents for each query, best first. `label` names a progress bar."""
        return self.widening(self.model.reader.queries(texts), k, label)[0]

    def widening(
        self, inputs: Sequence[Input], k: int, label: str | None = None
    ) -> tuple[list[list[Candidate]], int]:
        """Widens the beam where the docids of too few documents fill it. Returns its last width."""
        rankings, width = self.rank(inputs, k, label), self.beams(k)
        while width < self._docids:
            if not (short := [i for i, ranking in enumerate(rankings) if len(ranking) < k]):
                break
            wider = self.rank([inputs[i] for i in short], width := self.beams(width + 1))
            for i, ranking in zip(short, wider, strict=True):
                rankings[i] = ranking[:k]
        return rankings, width

    def rank(
        self, inputs: Sequence[Input], k: int, label: str | None = None
    ) -> list[list[Candidate]]:
        """One beam search for each input, and up to `k` of its candidates."""
        beams, on_cpu = self.beams(k), jax.default_backend() == "cpu"
        at_once = self.model.beams_at_once * (1 if on_cpu else _MORE_ON_ACCELERATORS)
        is_wide = beams > self.beams(1)  # That is rare enough to have one shape.
        size = 1 if is_wide and on_cpu else max(1, at_once // beams)
        program = lambda batch: generate(self.model, self.params, self.trie, batch, beams)

        rankings: list[list[Candidate]] = [[] for _ in inputs]
        with console.progress_bar(label, len(inputs)) as bar:
            for place, (rows, scores, _) in self.run(program, inputs, size, one_length=is_wide):
                candidates = map(Candidate, rows[:k].tolist(), scores[:k].tolist())
                rankings[place] = [c for c in candidates if c.score > -np.inf]
                bar.update()
        return rankings

    def score_documents(self, table: DocidTable, pairs: Pairs) -> list[float]:
        """For each query and document, the best score of that document's docids, or their sum.

        That is what a search would score it, whether or not its beam would keep it.
        """
        wanted = [(text, row) for text, name in pairs for row in table.rows_of(name)]
        groups = [
            (text, own[start : start + _HELD])
            for text, same in itertools.groupby(wanted, operator.itemgetter(0))
            for own in [[row for _, row in same]]
            for start in range(0, len(own), _HELD)
        ]
        held = np.array([np.resize(rows, _HELD) for _, rows in groups], int).reshape(-1, _HELD)
        model, scores = self.constrained().model, dict[tuple[str, int], float]()
        program = functools.partial(_score, model, self.params, self.trie)
        inputs = model.reader.queries([text for text, _ in groups])
        for place, own in self.run(program, inputs, _HELD, docids=table.tokens[held]):
            for row, score in zip(held[place], own.tolist(), strict=True):
                scores[groups[place][0], row] = score
        total = np.logaddexp if model.settings.decoding.sum_docids else np.maximum
        return [
            float(total.reduce([scores[text, r] for r in table.rows_of(n)])) for text, n in pairs
        ]

    def query_vector(self, query: Input) -> Vector:
        own = self.model.embedder(self.params, for_queries=True)
        program = lambda batch: embed(own.encoder, own.params, batch["encoder_input_tokens"])
        return next(self.run(program, [query], 1))[1]

    def cosine(self, query: Callable[[], Vector], row: int) -> float | None:
        if not isinstance(self.model, HasVectors):
            return None
        passage = self.model.passage_vector(self.params, self.trie, row)
        return float(np.clip(query() @ passage, -1, 1))

    def run(
        self,
        program: Callable[[Batch], Any],
        inputs: Sequence[Input],
        size: int,
        one_length: bool = False,
        **others: np.ndarray,
    ) -> Iterator[tuple[int, Any]]:
        """Yields each input's place and its part of what `program` makes of its batch.

        An input that is longer than those of training runs alone, in a shape of its own.
        """
        lengths = shapes.input_lengths(self.model)
        is_long = self.are_long(inputs)
        for long in set(is_long):
            places = [place for place, own in enumerate(is_long) if own == long]
            group, widths = [inputs[place] for place in places], self.model.reader.features
            columns = feature_lists([own.features for own in group], widths)
            padded: Sequence[int] = lengths[-1:] if one_length else lengths
            if long:
                padded = [max(lengths[-1], self._longest)]
                widest = max([_LONG_FEATURE, *(int(own.lengths.max()) for own in columns.values())])
                widths = dict.fromkeys(widths, 1 << (widest - 1).bit_length())
            features = {name: rows[places] for name, rows in others.items()}
            features |= {name: columns[name].rows(width) for name, width in widths.items()}
            call = lambda tokens, **more: program({"encoder_input_tokens": tokens, **more})
            tokens = [own.tokens for own in group]
            batches = run_batches(call, tokens, 1 if long else size, padded, features)
            for positions, result in batches:
                for i, position in enumerate(positions):
                    yield places[position], jax.tree.map(operator.itemgetter(i), result)

    def are_long(self, inputs: Sequence[Input]) -> list[bool]:
        """Whether each is longer or wider than the inputs of training."""
        length, widths = shapes.input_lengths(self.model)[-1], self.model.reader.features
        is_wide = lambda own: any(len(values) > widths[n] for n, values in own.features.items())
        return [len(own.tokens) > length or is_wide(own) for own in inputs]

    @property
    def _longest(self) -> int:
        return self.model.reader.framed_length(self.model.reader.limit())

    @property
    def _docids(self) -> int:
        """How many there are, if some document has several."""
        return 0 if self.trie.owners is None else len(self.trie.owners)


@functools.partial(jax.jit, static_argnums=(0, 4))
def generate(model: Model, params: Params, trie: Trie, batch: Batch, num_beams: int) -> Decoded:
    program = functools.partial(decode, model, num_beams)
    return Decoded(*programs.kept(program, (params, trie, batch), model, num_beams))


@functools.partial(jax.jit, static_argnums=0)
def _score(model: Model, params: Params, trie: Trie, batch: Batch) -> Float[Array, "batch held"]:
    scorer, paths = model.scorer(params, trie, batch), trie.walk(jnp.asarray(batch["docids"]))
    return hold_paths(scorer, paths, num_beams=_HELD).scores[..., -1]
