"""Text to token ids. Training and search both get theirs here, with no TensorFlow."""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import tokenizers

from dsi_t5x.errors import DsiError
from dsi_t5x.nn import hub

EOS = 1
"""T5's end of sequence."""
TEXTS_AT_ONCE = 1_024


class Tokenizer:
    """A `tokenizer.json` with 0 as padding. If the file has another id for that, the two swap."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._tokenizer = tokenizers.Tokenizer.from_file(str(path))
        except Exception as error:  # The library raises nothing more specific.
            raise DsiError(
                f"{path} is not a tokenizer ({error}); download or save it again"
            ) from error
        self.digest = hashlib.sha256(path.read_bytes()).hexdigest()
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.encode_special_tokens = True

        self.original_pad = self.id_of("<pad>", "[PAD]")
        self._original_unknown = self.id_of("<unk>", "[UNK]")
        swap = {0: self.original_pad, self.original_pad: 0}
        frame = [swap.get(i, i) for i in self._tokenizer.encode("").ids]
        *self._start, self.end = frame or [EOS]
        self._added = added = self._tokenizer.get_added_tokens_decoder()
        special_ids = {i for i, token in added.items() if token.special} | {self.original_pad}
        unknown = swap.get(self._original_unknown, self._original_unknown)
        self._renumbered = swap | dict.fromkeys(special_ids, unknown)

    @classmethod
    def from_pretrained(cls, model: str) -> Self:
        return cls(hub.model_file(model, "tokenizer.json"))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tokenizer) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    @property
    def size(self) -> int:
        """The number of ids. T5's sentinels are the last hundred, counting down."""
        return self._tokenizer.get_vocab_size()

    @property
    def is_t5(self) -> bool:
        return [self._tokenizer.id_to_token(i) for i in range(3)] == ["<pad>", "</s>", "<unk>"]

    def whole_words(self) -> list[str]:
        """Returns the tokens that are words of two letters or more, in the order of their ids."""
        vocabulary = self._tokenizer.get_vocab()
        pieces = sorted(vocabulary, key=vocabulary.__getitem__)
        # RoBERTa and T5 mark the start of a word, and BERT its continuation.
        marked = [piece[1:] for piece in pieces if piece[0] in "\u0120\u2581"]
        marks_starts = len(marked) > len(pieces) // 10
        return [
            word for word in (marked if marks_starts else pieces) if word[1:] and word.isalpha()
        ]

    def encode(self, texts: Iterable[str]) -> Iterator[list[int]]:
        """Returns the ids of each text.

        One that spells `</s>` or `<pad>` does not get that token.
        """
        return (self._own_ids(e) for _, e in _encoded(texts, self._tokenizer.encode_batch_fast))

    def encode_with_unknown_shares(self, texts: Iterable[str]) -> Iterator[tuple[list[int], float]]:
        """Returns each text's ids, and the share of its visible characters that have no token."""
        for text, encoding in _encoded(texts, self._tokenizer.encode_batch):
            share = 0.0
            if self._original_unknown in (ids := encoding.ids):
                spans = np.array(encoding.offsets)[np.equal(ids, self._original_unknown)]
                share = float(np.diff(spans).sum() / max(1, len("".join(text.split()))))
            yield self._own_ids(encoding), share

    def _own_ids(self, encoding: tokenizers.Encoding) -> list[int]:
        ids = encoding.ids
        return list(map(self._renumbered.get, ids, ids))

    def spelling(self, word: str) -> list[str]:
        """Returns a word's tokens. One that was added to the vocabulary stands for itself."""
        if self._tokenizer.token_to_id(word) in self._added:
            return [word]
        ids = self._tokenizer.encode(word, add_special_tokens=False).ids
        return [str(self._tokenizer.id_to_token(i)) for i in ids]

    def token_starts(self, text: str) -> list[int]:
        """Returns the character at which each token begins."""
        offsets = self._tokenizer.encode(text, add_special_tokens=False).offsets
        return [start for start, _ in offsets]

    def encode_prompt(self, prompt: str) -> list[int]:
        """Returns the model's start token, if it has one, and then the prompt's tokens."""
        return [*self._start, *next(self.encode([prompt.strip()]))]

    def frame(
        self, prompt: str, texts: Iterable[Sequence[int] | np.ndarray], length: int
    ) -> list[list[int]]:
        """Joins the prompt, each text's first `length` tokens and the end, for the encoder."""
        prefix = self.encode_prompt(prompt)
        return [[*prefix, *map(int, ids[:length]), self.end] for ids in texts]

    def decode(self, ids: Iterable[int]) -> str:
        return self._tokenizer.decode(list(ids)).strip()

    def pieces(self, ids: Iterable[int]) -> list[str]:
        """Returns what each token adds to the decoded text."""
        stream = tokenizers.decoders.DecodeStream(skip_special_tokens=True)
        return [stream.step(self._tokenizer, i) or "" for i in ids]

    def id_of(self, *spellings: str) -> int:
        for spelling in spellings:
            if (found := self._tokenizer.token_to_id(spelling)) is not None:
                return found
        raise DsiError(f"{self.path} has no {' or '.join(spellings)}; use a BERT or T5 tokenizer")


def _encoded(
    texts: Iterable[str], encode: Callable[..., list[tokenizers.Encoding]]
) -> Iterator[tuple[str, tokenizers.Encoding]]:
    remaining = iter(texts)
    while chunk := list(itertools.islice(remaining, TEXTS_AT_ONCE)):
        yield from zip(chunk, encode(chunk, add_special_tokens=False), strict=True)
