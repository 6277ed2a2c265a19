"""Text as the words that people search for, each a positive 31-bit hash of its spelling."""

import functools
import itertools
import operator
import unicodedata
import zlib
from collections.abc import Iterator, Set
from typing import Any

import regex
from pydantic import NonNegativeInt

from dsi_t5x.errors import DsiError
from dsi_t5x.sections import Scope, section

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}_]--{_UNSPACED}]"
_JOINER = r"(?:[-./:@+\u00ad\u2010]|::)"
_MAY_NOT_PART = str.maketrans("", "", "\u00ad\u2010")
"""A soft hyphen, and the hyphen that ended a line of a PDF, may stand within one word."""
_RUN = regex.compile(rf"{_UNSPACED}+|{_LETTER}+(?:{_JOINER}{_LETTER}+)*(?:\+\+|#)?", regex.V1)
_MARKED = regex.compile(rf"(?={_UNSPACED})\X|{_RUN.pattern}", regex.V1)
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
_CLITIC = regex.compile(r"(?i)(?<=\w)['`\xb4\u02bc\u2018\u2019\uff07](?:s|t|d|m|ll|re|ve)\b")
"""What follows the apostrophe in `Ada's`, `isn't` or `we'll` is no word."""
_COMMONEST = """a about an and are as at be by can did do does for from has have how i if in is it
me my not of on or s should t that the there this to was we what when where which who why will with
you"""
STOP_WORDS = frozenset(_COMMONEST.split())
_RUNS_KEPT = 1 << 18


@section("sets", Scope.DATA)
class Sets:
    """Set docids: each passage's `size` most telling words. `language` names their stemmer."""

    size: NonNegativeInt = 96
    language: str | None = "english"


def words(text: str, language: str | None) -> list[int]:
    """Returns the words of a text, with repeats. `language` names a Snowball stemmer."""
    return [word for chunk in text.split() for word in _hashes(chunk, language)]


def matches(text: str, wanted: Set[int], language: str | None) -> Iterator[tuple[int, int]]:
    """Returns the spans of characters at which `text` has one of the `wanted` words."""
    start, chunks = 0, text.split()
    are_unwanted = map(wanted.isdisjoint, map(_hashes, chunks, itertools.repeat(language)))
    for chunk in itertools.compress(chunks, map(operator.not_, are_unwanted)):
        start = text.index(chunk, start)
        while not _stands_alone(text, start, start + len(chunk)):
            start = text.index(chunk, start + 1)
        if chunk.isascii() and chunk.isalnum():
            yield start, (start := start + len(chunk))
            continue
        for run in _MARKED.finditer(text, start, start := start + len(chunk)):
            if not wanted.isdisjoint(_hashes(run[0], language)):
                yield run.span()


def _stands_alone(text: str, start: int, end: int) -> bool:
    return not (text[max(0, start - 1) : start] + text[end : end + 1]).strip()


def telling_words(query: str, language: str | None) -> set[int]:
    """Returns a query's words but for the commonest English ones, unless it has no others."""
    chunks = _CLITIC.sub("", query).split()
    telling = " ".join(chunk for chunk in chunks if chunk.lower().strip(",.?!") not in STOP_WORDS)
    return set(words(telling, language) or words(query, language))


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
        word = piece.casefold().translate(_MAY_NOT_PART)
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
def _hashes(chunk: str, language: str | None) -> tuple[int, ...]:
    """Hashes the text that stands between two spaces."""
    runs = _RUN.findall(unicodedata.normalize("NFKC", _CLITIC.sub("", chunk)))
    return tuple(zlib.crc32(w.encode()) >> 1 or 1 for run in runs for w in _spelt(run, language))


@functools.lru_cache(_RUNS_KEPT)
def _spelt(run: str, language: str | None) -> tuple[str, ...]:
    return tuple(spellings(run, language))
