"""The docid schemes, by name. Each gives distinct docids, none of them a prefix of another."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from dsi_t5x.docids.quantisation import Codebooks, fit_codebooks, product_codebooks, quantise
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import END
from dsi_t5x.records import Document
from dsi_t5x.settings import Clustering, Codes

Docid = tuple[int, ...]
Docids = Sequence[Sequence[object]]

_KEYWORDS, _TITLE_WORDS = 3, 12
_WORD = r"[^\W_]{2,30}"


class Coded(NamedTuple):
    """Docids with a codebook. A T5's row for each of its tokens starts from that vector."""

    docids: Docids
    codebook: Mapping[str, Float[np.ndarray, " dim"]]


@dataclasses.dataclass(frozen=True, kw_only=True)
class SchemeInputs:
    """Reading the documents and embedding them are slow, and happen only if a scheme asks."""

    count: int
    documents: Callable[[], Iterable[Document]]
    embeddings: Callable[[], Float[np.ndarray, "documents dim"]] = lambda: np.empty((0, 0))
    clustering: Clustering = dataclasses.field(default_factory=Clustering)
    codes: Codes = dataclasses.field(default_factory=Codes)
    seed: int = 0
    keep: Callable[[str, Callable[[], Any]], Any] | None = None
    """Stores a function's result as JSON under a name, so that a resumed run need not call it."""


def told_apart(docids: Iterable[Sequence[object]]) -> list[tuple[str, ...]]:
    """Ends each docid that is empty, or equals or begins another, with `#0`, `#1` and so on."""
    spelt = [tuple(map(str, docid)) for docid in docids]
    prefixes = collections.Counter(d[:n] for d in spelt for n in range(len(d) + 1))
    numbers: dict[tuple[str, ...], itertools.count[int]] = collections.defaultdict(itertools.count)
    return [d if d and prefixes[d] == 1 else (*d, f"#{next(numbers[d])}") for d in spelt]


def atomic(inputs: SchemeInputs) -> list[Docid]:
    """Gives each document one token."""
    return [(row,) for row in range(inputs.count)]


def naive(inputs: SchemeInputs) -> list[Docid]:
    """Arbitrary integers, digit by digit. Leading zeros keep 1 from being a prefix of 12."""
    width = len(str(inputs.count - 1))
    numbers = np.random.default_rng(inputs.seed).permutation(inputs.count)
    return [tuple(map(int, f"{number:0{width}}")) for number in numbers]


def unused_numbers(kind: str, table: DocidTable, count: int, seed: int) -> Docids:
    """Returns the next atomic docids, or random naive ones.

    Once those run out, some are wanted twice.
    """
    if kind == "atomic":
        return [(row,) for row in range(len(table.ids), len(table.ids) + count)]
    taken = set(map(table.docid, range(len(table.ids))))
    numbers = np.random.default_rng(seed).permutation(10**table.depth)
    docids = (tuple(f"{number:0{table.depth}}") for number in numbers)
    free = list(
        itertools.islice((docid for docid in docids if " ".join(docid) not in taken), count)
    )
    return free + [table.docid(row % len(table.ids)).split() for row in range(count - len(free))]


def semantic(inputs: SchemeInputs) -> list[Docid]:
    """Paths through a k-means tree. A corpus that is a single cluster is only numbered."""
    clustering = inputs.clustering
    if inputs.count <= clustering.c:
        return atomic(inputs)
    from dsi_t5x.docids.clustering import balanced_docids, semantic_docids  # It is slow to import.

    given = inputs.embeddings(), clustering.k, clustering.c, inputs.seed
    return balanced_docids(*given) if clustering.balanced else semantic_docids(*given, inputs.keep)


def rq(inputs: SchemeInputs) -> Coded:
    """Residual quantisation: each position encodes what the earlier ones left of the embedding."""
    return _quantised(inputs, fit_codebooks)


def pq(inputs: SchemeInputs) -> Coded:
    """Product quantisation: each position encodes its own share of the embedding's dimensions."""
    return _quantised(inputs, product_codebooks)


def _quantised(inputs: SchemeInputs, fit: Callable[[np.ndarray, Codes, int], Codebooks]) -> Coded:
    """Code 17 of the first position is the token `1:17`. The empty token has the mean vector."""
    vectors = (embeddings := inputs.embeddings()) - (mean := embeddings.mean(axis=0))
    books = fit(vectors, dataclasses.replace(inputs.codes, grid_positions=0), inputs.seed)
    token = lambda position, code: f"{position + 1}:{code}"
    # A small corpus has fewer centres than codes, and a repeated centre keeps its first code.
    firsts = (np.unique(book, axis=0, return_index=True, return_inverse=True) for book in books)
    columns = [
        i[j][picked] for (_, i, j), picked in zip(firsts, quantise(vectors, books).T, strict=True)
    ]
    docids = (map(token, itertools.count(), codes) for codes in np.transpose(columns).tolist())
    codebook = {token(*place): books[place] for place in np.ndindex(books.shape[:2])}
    return Coded(told_apart(map(tuple, docids)), codebook | {"": mean})


def codes_of(
    embeddings: Float[np.ndarray, "documents dim"],
    tokens: Sequence[str],
    codebook: Float[np.ndarray, "_tokens dim"],
) -> Docids:
    """Returns the `rq` or `pq` docids of new embeddings, from the codes that a table has."""
    positions = collections.defaultdict(list)
    for number, token in enumerate(tokens[: len(codebook)]):
        if ":" in token:
            positions[int(token.partition(":")[0])].append(number)
    size = max(map(len, positions.values()))
    numbers = np.array([np.resize(positions[position], size) for position in sorted(positions)])
    codes = quantise(embeddings - codebook[END], codebook[numbers])
    return np.array(tokens)[numbers[np.arange(len(numbers)), codes]].tolist()


def keywords(inputs: SchemeInputs) -> Docids:
    """Returns the words of highest TF-IDF, the most telling first."""
    return told_apart(_keywords(inputs))


def titles(inputs: SchemeInputs) -> Docids:
    """Returns the words of the title. A document that has none gets its keywords."""
    titled = [re.findall(r"\w+", document.title)[:_TITLE_WORDS] for document in inputs.documents()]
    others = titled if all(titled) else _keywords(inputs)
    return told_apart(title or words for title, words in zip(titled, others, strict=True))


def _keywords(inputs: SchemeInputs) -> list[list[str]]:
    from sklearn.feature_extraction.text import TfidfVectorizer

    vectorizer = TfidfVectorizer(stop_words="english", token_pattern=_WORD, sublinear_tf=True)
    # The last text keeps the vocabulary from being empty.
    texts = itertools.chain((document.content for document in inputs.documents()), ["word"])
    weights, words = vectorizer.fit_transform(texts)[:-1], vectorizer.get_feature_names_out()
    best = (row.indices[np.lexsort((row.indices, -row.data))[:_KEYWORDS]] for row in weights)
    return [words[columns].tolist() for columns in best]


SCHEMES: dict[str, Callable[[SchemeInputs], Docids | Coded]] = {
    scheme.__name__: scheme for scheme in (semantic, naive, atomic, rq, pq, keywords, titles)
}
QUANTISERS = ("rq", "pq")
OF_WORDS = {scheme.__name__: scheme for scheme in (keywords, titles)}
"""The schemes that can give a document its docid later, since they fit nothing to the corpus."""
