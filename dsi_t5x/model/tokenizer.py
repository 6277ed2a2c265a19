"""Text to token ids. Training and search both get theirs here, with no TensorFlow."""

import hashlib
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self

import tokenizers

from dsi_t5x.errors import DsiError
from dsi_t5x.model import hub

EOS = 1
_UNKNOWN = 2
_TEXTS_AT_ONCE = 1_024


def load_tokenizer_file(path: Path) -> tokenizers.Tokenizer:
    """A `tokenizer.json`, without the padding or truncation that it may ask for."""
    try:
        tokenizer = tokenizers.Tokenizer.from_file(str(path))
    except Exception as error:  # The library raises nothing more specific.
        raise DsiError(f"{path} is not a tokenizer ({error}); download or save it again") from error
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


class Tokenizer:
    """A T5 tokenizer: id 0 is padding, 1 ends a sequence and 2 is unknown text."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._tokenizer = load_tokenizer_file(path)
        if [self._tokenizer.id_to_token(i) for i in range(3)] != ["<pad>", "</s>", "<unk>"]:
            raise DsiError(f"{path} does not begin with <pad>, </s> and <unk>; use a T5 tokenizer")
        self._tokenizer.encode_special_tokens = True
        added = self._tokenizer.get_added_tokens_decoder()
        self._special_ids = {i for i, token in added.items() if token.special}

    @classmethod
    def from_pretrained(cls, model: str) -> Self:
        return cls(hub.model_file(model, "tokenizer.json"))

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.path.read_bytes()).hexdigest()

    @property
    def size(self) -> int:
        """The number of ids. T5's sentinels are the last hundred, counting down."""
        return self._tokenizer.get_vocab_size()

    def encode(self, texts: Iterable[str]) -> Iterator[list[int]]:
        """The ids of each text. One that spells `</s>` or `<pad>` does not get that token."""
        for _, encoding in self._encodings(texts):
            yield [_UNKNOWN if i in self._special_ids else i for i in encoding.ids]

    def encode_one(self, text: str) -> list[int]:
        return next(self.encode([text]))

    def encode_inputs(self, prompt: str, texts: Iterable[str], length: int) -> list[list[int]]:
        """What the encoder reads for each text: the prompt, its first `length` tokens, and EOS."""
        prefix = self.encode_one(prompt)
        return [[*prefix, *ids[:length], EOS] for ids in self.encode(texts)]

    def unknown_shares(self, texts: Iterable[str]) -> Iterator[float]:
        """The share of each text's characters, spaces aside, that become the unknown token."""
        for text, encoding in self._encodings(texts):
            spans = zip(encoding.ids, encoding.offsets, strict=True)
            unknown = sum(end - start for i, (start, end) in spans if i == _UNKNOWN)
            yield unknown / max(1, len("".join(text.split())))

    def _encodings(self, texts: Iterable[str]) -> Iterator[tuple[str, tokenizers.Encoding]]:
        remaining = iter(texts)
        while chunk := list(itertools.islice(remaining, _TEXTS_AT_ONCE)):
            encodings = self._tokenizer.encode_batch(chunk, add_special_tokens=False)
            yield from zip(chunk, encodings, strict=True)
