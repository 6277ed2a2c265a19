"""Text as the words that people search for, each a positive 31-bit hash of its spelling."""

import functools
import unicodedata
import zlib
from collections.abc import Iterator, Set
from typing import Any

import regex

from dsi_t5x.errors import DsiError

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}_]--{_UNSPACED}]"
_JOINER = r"(?:[-./:@+]|::)"
_RUN = regex.compile(rf"{_UNSPACED}+|{_LETTER}+(?:{_JOINER}{_LETTER}+)*(?:\+\+|#)?", regex.V1)
_PIECES = tuple(
    regex.compile(pattern, regex.V1)
    for pattern in (
        rf"{_LETTER}+",
        r"\d+(?:\.\d+)+",
        r"\p{Lu}{2,}s?(?!\p{Ll})|\p{Lu}?[[\p{L}\p{M}]--\p{Lu}]+|\p{Lu}|\p{N}+",
    )
)
_ACCENTS = regex.compile(r"(?<=[\p{Latin}\p{Greek}])\p{Mn}+")
_IS_UNSPACED = regex.compile(_UNSPACED).match
STOP_WORDS = frozenset(
    [
        "a",
        "about",
        "an",
        "and",
        "are",
        "as",
        "at",
        "be",
        "by",
        "can",
        "did",
        "do",
        "does",
        "for",
        "from",
        "has",
        "have",
        "how",
        "i",
        "if",
        "in",
        "is",
        "it",
        "me",
        "my",
        "not",
        "of",
        "on",
        "or",
        "s",
        "should",
        "t",
        "that",
        "the",
        "there",
        "this",
        "to",
        "was",
        "we",
        "what",
        "when",
        "where",
        "which",
        "who",
        "why",
        "will",
        "with",
        "you",
    ]
)
_RUNS_KEPT = 1 << 18


def words(text: str, language: str | None) -> list[int]:
    """The words of a text, with repeats. `language` names a Snowball stemmer."""
    runs = _RUN.findall(unicodedata.normalize("NFKC", text))
    return [word for run in runs for word in _hashes(run, language)]


def matches(text: str, wanted: Set[int], language: str | None) -> Iterator[tuple[int, int]]:
    """The spans of characters at which `text` has one of the `wanted` words."""
    for run in _RUN.finditer(text):
        if not wanted.isdisjoint(_hashes(unicodedata.normalize("NFKC", run[0]), language)):
            if not _IS_UNSPACED(run[0]):
                yield run.span()
                continue
            for one in regex.finditer(r"\X", text, pos=run.start(), endpos=run.end()):
                if not wanted.isdisjoint(words(one[0], language)):
                    yield one.span()


def telling_words(query: str, language: str | None) -> set[int]:
    """A query's words but for the commonest English ones, unless it has no others."""
    own = set(words(query, language))
    return own.difference(words(" ".join(STOP_WORDS), language)) or own


def spellings(run: str, language: str | None) -> Iterator[str]:
    """An identifier, version or code is a word both whole and in its parts.

    `os.readFiles` gives `os.readfiles`, `os`, `readfil`, `read` and `file`. `v1.2` gives itself,
    `v1`, `2`, `1.2`, `v` and `1`. A script without spaces gives its characters and their pairs.
    """
    if _IS_UNSPACED(run):
        characters = regex.findall(r"\X", run)
        yield from (*characters, *map(str.__add__, characters, characters[1:]))
        return
    for piece in dict.fromkeys([run, *(p for pieces in _PIECES for p in pieces.findall(run))]):
        word = piece.casefold()
        if language and not regex.search(r"[^\p{L}\p{M}]", word):
            word = stemmer(language).stemWord(word)
        yield _ACCENTS.sub("", unicodedata.normalize("NFD", word))


@functools.cache
def stemmer(language: str) -> Any:
    import Stemmer  # `benchmarks.device` does without it.

    if language not in Stemmer.algorithms():
        raise DsiError(
            f"there is no stemmer for {language!r}; set Sets.language to None, or to one of "
            f"{', '.join(Stemmer.algorithms())}"
        )
    return Stemmer.Stemmer(language)


@functools.lru_cache(_RUNS_KEPT)
def _hashes(run: str, language: str | None) -> tuple[int, ...]:
    return tuple(zlib.crc32(word.encode()) >> 1 or 1 for word in spellings(run, language))
