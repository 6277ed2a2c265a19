"""Made-up embeddings, words and queries, for timing without a corpus or a download."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float, Int

import dsi_t5x.app.models  # noqa: F401  (makes pag known)
from dsi_t5x.app.pag.docids import PassageDocids
from dsi_t5x.app.pag.packing import pack
from dsi_t5x.docids.quantisation import fit_codebooks, quantise
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.methods.word_sets import word_choice
from dsi_t5x.methods.word_sets.reader import WordReader
from dsi_t5x.methods.word_sets.words import Sets
from dsi_t5x.settings import BertConfig, Encoder, Settings

_GRANITE = BertConfig(
    vocab_size=50_265,
    hidden_size=384,
    intermediate_size=1_536,
    num_hidden_layers=6,
    num_attention_heads=12,
)
DIM, _AT_ONCE = _GRANITE.hidden_size, 10_000
_TOPICS, _VOCABULARY, _PASSAGE_WORDS, _ASKED_WORDS = 1_000, 1_000_000, 100, 10


def pag_settings() -> Settings:
    settings = Settings(encoder=Encoder(bert=_GRANITE, pooling="cls"))
    settings = settings.changed("architecture", name="pag").changed("decoding", beam_size=None)
    settings = settings.changed("network", vocab_size=_GRANITE.vocab_size)
    return settings.changed("sets", language=None)  # Made-up words need no stemmer.


def embeddings(count: int) -> Iterator[Float[np.ndarray, "_rows dim"]]:
    """Yields blocks of topics, with as much noise again."""
    rng = np.random.default_rng(0)
    topics = rng.standard_normal((_TOPICS, DIM), np.float32)
    for start in range(0, count, _AT_ONCE):
        size = min(_AT_ONCE, count - start)
        yield rng.choice(topics, size) + rng.standard_normal((size, DIM), np.float32)


def passage_docids(count: int, settings: Settings) -> DocidTable:
    """The codes and sets of passages of 100 words, in five sentences."""
    rng, vectors = np.random.default_rng(0), np.concatenate(list(embeddings(count)))
    codes = pack(quantise(vectors, fit_codebooks(vectors, settings.codes, 0)), settings.codes.size)
    passages = (
        word_choice.PassageWords(_words(_PASSAGE_WORDS, rng).reshape(5, -1).tolist())
        for _ in range(count)
    )
    sets = word_choice.with_passages(word_choice.EMPTY, passages, 0, settings[Sets].size)
    spans = np.zeros((count, 2), np.int32)
    return PassageDocids([*map(str, range(count))], spans, codes, sets, count).table(settings.codes)


def queries(
    count: int, length: int, settings: Settings, rng: np.random.Generator
) -> dict[str, Int[np.ndarray, "count _width"]]:
    """Each has `length` tokens, and ten words if the model reads words."""
    tokens = rng.integers(1, settings.network.vocab_size, (count, length), np.int32)
    words = np.zeros((count, WordReader.features["words"]), np.int32)
    words[:, :_ASKED_WORDS] = _words(count * _ASKED_WORDS, rng).reshape(count, -1)
    return {"encoder_input_tokens": tokens, "words": words}


def _words(count: int, rng: np.random.Generator) -> Int[np.ndarray, " count"]:
    """By Zipf's law."""
    return (_VOCABULARY ** rng.random(count)).astype(np.int32)
