"""From `--docids` and `--embeddings` to a docid table."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Self

import numpy as np
from jaxtyping import Float

from dsi_t5x import console, own_code
from dsi_t5x.app.corpus.docid_files import read_docid_table
from dsi_t5x.app.corpus.reader import PathLike, is_path
from dsi_t5x.app.store.embeddings import Work
from dsi_t5x.docids import vectors
from dsi_t5x.docids.schemes import QUANTISERS, SCHEMES, Coded, SchemeInputs
from dsi_t5x.docids.table import DocidTable, Entry, checked_table
from dsi_t5x.errors import DsiError
from dsi_t5x.nn.tokenizer import Tokenizer
from dsi_t5x.records import Document
from dsi_t5x.settings import Settings

_MAX_SEED = 2**31 - 1


def checked_seed(seed: int) -> int:
    if not isinstance(seed, int) or not 0 <= seed <= _MAX_SEED:
        raise DsiError(f"the seed is {seed!r}; give a whole number from 0 to {_MAX_SEED:,}")
    return seed


@dataclasses.dataclass(frozen=True, eq=False)
class DocidChoice:
    """A request for docids whose files are read and checked. The slow work waits for `table`."""

    places: Mapping[str, str]
    """The documents' ids in order, each with where it was read."""
    kind: str
    seed: int
    given: DocidTable | None = None
    embeddings: Float[np.ndarray, "documents dim"] | None = None

    @classmethod
    def read(
        cls,
        places: Mapping[str, str],
        docids: PathLike,
        embeddings: PathLike | np.ndarray | None,
        seed: int,
        settings: Settings | None = None,
    ) -> Self:
        checked_seed(seed)
        if own_code.is_reference(docids):
            docids = own_code.adopt(str(docids))
        if embeddings is not None:
            if docids not in ("semantic", *QUANTISERS) and not own_code.is_reference(docids):
                raise DsiError(f"{docids} docids take no embeddings; leave out one or the other")
            return cls(places, str(docids), seed, embeddings=_read_embeddings(embeddings, places))
        if docids in SCHEMES or own_code.is_reference(docids):
            return cls(places, str(docids), seed)
        if not Path(docids).exists():
            raise DsiError(
                f"{docids} is neither a kind of docid nor a file; "
                f"choose from {', '.join(SCHEMES)}, or give a table or FILE.py:FUNCTION"
            )
        return cls(places, "table", seed, given=read_docid_table(Path(docids), places, settings))

    @functools.cached_property
    def identity(self) -> str:
        """What, beyond the corpus, the settings and the seed, decides the table."""
        if self.given:
            return self.given.fingerprint
        scheme = self.kind if self.kind in SCHEMES else self.kind + own_code.version(self.kind)
        if self.embeddings is None:
            return scheme
        digest = hashlib.sha256()
        for block in vectors.blocks(self.embeddings):
            digest.update(np.ascontiguousarray(block).data)
        return scheme.removeprefix("semantic") + digest.hexdigest()

    def table(
        self,
        settings: Settings,
        documents: Callable[[], Iterable[Document]],
        embed: Callable[[], Float[np.ndarray, "documents dim"]],
        work: Work | None = None,
    ) -> DocidTable:
        """The scheme is offered the user's embeddings, or else those of `embed`."""
        if self.given:
            return self.given
        inputs = SchemeInputs(
            count=len(self.places),
            documents=documents,
            embeddings=lambda: embed() if self.embeddings is None else self.embeddings,
            clustering=settings.clustering,
            codes=settings.codes,
            seed=self.seed,
            keep=work.keep if work else None,
        )
        made = (SCHEMES.get(self.kind) or own_code.find(self.kind))(inputs)
        given, codebook = made if isinstance(made, Coded) else (made, {})
        if len(docids := list(given)) != inputs.count:
            raise DsiError(
                f"{self.kind} gave {len(docids):,} docids for {inputs.count:,} documents"
            )
        spelt = (tuple(map(str, docid)) for docid in docids)
        table = checked_table(map(Entry, self.places, spelt, self.places.values()))
        if not codebook:
            return table
        by_token = {str(token): vector for token, vector in codebook.items()}
        none = np.zeros_like(next(iter(by_token.values())))
        rows = np.array([by_token.get(token, none) for token in table.vocabulary], np.float32)
        return dataclasses.replace(table, codebook=rows)


def _read_embeddings(
    source: PathLike | np.ndarray, places: Mapping[str, str]
) -> Float[np.ndarray, "documents dim"]:
    name = source if is_path(source) else "embeddings"
    try:
        array = np.lib.format.open_memmap(source, "r") if is_path(source) else np.asanyarray(source)
        if array.ndim != 2 or len(array) != len(places) or not array.size:
            raise DsiError(
                f"{name} has shape {array.shape} and the corpus has {len(places):,} documents; "
                "give one row for each, in the corpus's order"
            )
        if array.dtype != np.float32:
            array = vectors.on_disk(vectors.blocks(array))
    except OSError as error:
        raise DsiError(f"{name}: {error.strerror}; check the path") from error
    except (TypeError, ValueError) as error:
        raise DsiError(f"{name} is not an array of numbers; save one with numpy.save") from error
    is_finite = np.concatenate([np.isfinite(block).all(axis=1) for block in vectors.blocks(array)])
    if (broken := np.flatnonzero(~is_finite)).size:
        raise DsiError(
            f"{name}: row {broken[0]} (document {list(places)[broken[0]]!r}) holds NaN or "
            "infinity; embed it again"
        )
    return array


def in_own_tokens(table: DocidTable, tokenizer: Tokenizer) -> DocidTable:
    """The docids in the pieces in which a T5 writes their text."""
    pieces = {token: tokenizer.spelling(token) for token in table.vocabulary}
    if unknown := [token for token, own in pieces.items() if "<unk>" in own]:
        raise DsiError(
            f"the model's tokenizer cannot write {console.first_few(unknown)}; give the docids as "
            "the text that the model generates"
        )
    entries = (
        Entry(name, tuple(p for t in table.docid(row).split() for p in pieces[t]), name)
        for row, name in enumerate(table.ids)
    )
    return checked_table(entries)
