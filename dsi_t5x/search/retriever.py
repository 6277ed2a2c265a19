"""Texts in, ranked documents out: a model joined to beam search."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from dsi_t5x import console, limits
from dsi_t5x.decoding.beam_search import beam_search, hold_paths
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import END, NONE, OWNERS, Trie
from dsi_t5x.models.base import Batch, Model
from dsi_t5x.models.corpus import Pairs
from dsi_t5x.nn.batching import Features, rows_of, run_batches
from dsi_t5x.nn.params import Params
from dsi_t5x.search import programs

_SHORT_INPUTS = (16, 24, 36)
_MORE_ON_ACCELERATORS = 8
_WIDENING = 4
_HELD = 16
"""The docids that are scored in one pass over a query."""


class Candidate(NamedTuple):
    """A generated docid. `row` is its place in the docid table, or NONE if it is invalid."""

    row: int
    score: float


class Decoded(NamedTuple):
    """Each query's beams, best first. An unfilled one scores -inf."""

    rows: Int[Array, "batch beams"]
    scores: Float[Array, "batch beams"]
    tokens: Int[Array, "batch beams depth"]


@dataclasses.dataclass(frozen=True)
class Retriever:
    """Ranks documents. `dsi search`, `dsi eval` and the checks during training all use it."""

    model: Model
    params: Params
    trie: Trie
    precompute: Callable[[Batch], Batch] = dict

    def constrained(self) -> Self:
        """The same, but generating valid docids alone."""
        return dataclasses.replace(self, model=self.model.changed("decoding", constrained=True))

    def beams(self, k: int) -> int:
        """The width of a search for `k` hits."""
        return beam_width(self.model, self.trie, k)

    def warm_up(self, batch: int) -> None:
        """Compiles what a search of one query needs, and one of exactly `batch` queries."""
        features, end = self.model.query_features(["warm"] * batch), [self.model.tokenizer.end]
        for length in self.lengths([]):
            for count in {1, batch}:
                self.rank([end * length] * count, 1, None, rows_of(features, range(count), count))
        widest = len(self.trie.extras.get(OWNERS, ()))
        width = self.beams(1)
        while width < max(limits.K, widest) and self.beams(width + 1) > width:
            self.rank([end], width := self.beams(width + 1), None, rows_of(features, [0], 1))

    def encode_queries(self, texts: Sequence[str]) -> list[list[int]]:
        tasks, tokenizer = self.model.settings.tasks, self.model.tokenizer
        return tokenizer.frame(tasks.query_prompt, tokenizer.encode(texts), tasks.query_length)

    def search(
        self, texts: Sequence[str], k: int, label: str | None = None
    ) -> list[list[Candidate]]:
        """Up to `k` documents for each query, best first. `label` names a progress bar.

        Where the passages of fewer than `k` documents fill the beam, it is widened.
        """
        inputs, features = self.encode_queries(texts), self.model.query_features(texts)
        rankings, width = self.rank(inputs, k, label, features), self.beams(k)
        while width < len(self.trie.extras.get(OWNERS, ())):
            if not (short := [i for i, ranking in enumerate(rankings) if len(ranking) < k]):
                break
            width, own = self.beams(width + 1), rows_of(features, short, len(short))
            wider = self.rank([inputs[i] for i in short], width, None, own)
            for i, ranking in zip(short, wider, strict=True):
                rankings[i] = ranking[:k]
        return rankings

    def rank(
        self,
        inputs: Sequence[Sequence[int]],
        k: int,
        label: str | None = None,
        features: Features | None = None,
    ) -> list[list[Candidate]]:
        """One beam search for each encoder input, and up to `k` of its candidates."""
        beams, on_cpu = self.beams(k), jax.default_backend() == "cpu"
        at_once = self.model.beams_at_once * (1 if on_cpu else _MORE_ON_ACCELERATORS)

        def program(tokens: Int[np.ndarray, "batch inputs"], **others: np.ndarray) -> Decoded:
            batch = self.precompute({"encoder_input_tokens": tokens, **others})
            return generate(self.model, self.params, self.trie, batch, beams)

        size, lengths = max(1, at_once // beams), self.lengths(inputs)
        if beams > self.beams(1):  # Rare enough to have one shape.
            size, lengths = 1 if on_cpu else size, lengths[-1:]
        batches = run_batches(program, inputs, size, lengths, features)

        rankings: list[list[Candidate]] = [[] for _ in inputs]
        with console.progress_bar(label, len(inputs)) as bar:
            for positions, (rows, scores, _) in batches:
                for i, position in enumerate(positions):
                    candidates = map(Candidate, rows[i, :k].tolist(), scores[i, :k].tolist())
                    rankings[position] = [c for c in candidates if c.score > -np.inf]
                bar.update(len(positions))
        return rankings

    def score(self, texts: Sequence[str], docids: Int[np.ndarray, "texts depth"]) -> list[float]:
        """What a search would score each text's docid, whether or not its beam would keep it."""
        runs = (list(own) for _, own in itertools.groupby(range(len(texts)), texts.__getitem__))
        groups = [own[i : i + _HELD] for own in runs for i in range(0, len(own), _HELD)]
        places = np.array([np.resize(own, _HELD) for own in groups], int).reshape(-1, _HELD)
        asked, model = [texts[own[0]] for own in groups], self.constrained().model
        inputs, scores = self.encode_queries(asked), np.zeros(len(texts))
        features = {**model.query_features(asked), "places": places}

        def program(tokens: Int[np.ndarray, "batch inputs"], **others: np.ndarray) -> Array:
            held = docids[others.pop("places")]
            batch = self.precompute({"encoder_input_tokens": tokens, **others})
            return _score(model, self.params, self.trie, batch, held)

        for positions, own in run_batches(program, inputs, 16, self.lengths(inputs), features):
            scores[places[positions]] = own[: len(positions)]
        return scores.tolist()

    def score_documents(self, table: DocidTable, pairs: Pairs) -> list[float]:
        """For each query and document, the best score of that document's docids."""
        rows = [table.rows_of(name) for _, name in pairs]
        texts = [text for (text, _), own in zip(pairs, rows, strict=True) for _ in own]
        scores = iter(self.score(texts, table.tokens[list(itertools.chain(*rows))]))
        return [max(itertools.islice(scores, len(own))) for own in rows]

    def lengths(self, inputs: Sequence[Sequence[int]]) -> tuple[int, ...]:
        """What to pad to. The last is the most that a query can hold, which keeps shapes few."""
        usual = len(self.encode_queries([""])[0]) + self.model.settings.tasks.query_length
        longest = max([usual, *map(len, inputs)])
        return *(length for length in _SHORT_INPUTS if length < longest), longest


def beam_width(model: Model, trie: Trie, k: int) -> int:
    """For a `k` above the usual width it is a power of 4, so that few programs are compiled."""
    decoding = model.settings.decoding
    usual = decoding.beam_size or model.usual_beam(len(trie.token))
    if k <= usual:
        return usual
    rounded = next(width for n in itertools.count() if (width := _WIDENING**n) >= k)
    return max(usual, min(rounded, len(trie.token))) if decoding.constrained else rounded


@functools.partial(jax.jit, static_argnums=(0, 4))
def generate(model: Model, params: Params, trie: Trie, batch: Batch, num_beams: int) -> Decoded:
    """The docids that the model generates, with their documents and scores."""
    decode = functools.partial(_decode, model, num_beams)
    return Decoded(*programs.kept(decode, (params, trie, batch), model, num_beams))


def _decode(model: Model, num_beams: int, params: Params, trie: Trie, batch: Batch) -> Decoded:
    scorer, count = model.scorer(params, trie, batch), len(batch["encoder_input_tokens"])
    beams = beam_search(scorer, batch=count, num_beams=num_beams)
    constrained = model.settings.decoding.constrained
    tokens = jnp.where(beams.paths == NONE, END, scorer.tree.tokens(beams.paths))
    rows = trie.documents(beams.nodes) if constrained else trie.find(tokens)
    decoded = Decoded(rows, beams.scores, tokens)
    if OWNERS in trie.extras:
        owners = jnp.where(rows == NONE, -1 - jnp.arange(num_beams), trie.extras[OWNERS][rows])
        return jax.vmap(_each_document_once)(decoded, owners)
    return decoded


@functools.partial(jax.jit, static_argnums=0)
def _score(
    model: Model, params: Params, trie: Trie, batch: Batch, docids: Int[Array, "batch held depth"]
) -> Float[Array, "batch held"]:
    scorer = model.scorer(params, trie, batch)
    return hold_paths(scorer, trie.walk(docids), num_beams=_HELD).scores[..., -1]


def _each_document_once(decoded: Decoded, owners: Int[Array, " beams"]) -> Decoded:
    """One query's beams, with all but the best of each document emptied and put last."""
    by_owner = jnp.argsort(owners, stable=True)
    repeats = jnp.zeros(len(owners), bool).at[by_owner[1:]].set(jnp.diff(owners[by_owner]) == 0)
    decoded = decoded._replace(scores=jnp.where(repeats, -jnp.inf, decoded.scores))
    order = jnp.argsort(-decoded.scores, stable=True)
    return jax.tree.map(lambda array: array[order], decoded)
