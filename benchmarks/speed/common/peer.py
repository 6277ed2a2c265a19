"""What people run today, at its best settings: T5 in Transformers, and the usual retrievers."""

import functools
from collections.abc import Callable, Mapping, Sequence

import bm25s
import faiss
import numpy as np
import Stemmer
import torch
import transformers
from sentence_transformers import SentenceTransformer

from benchmarks.speed.common.peer_training import IGNORED
from dsi_t5x.app.evaluation.baselines import DUAL_ENCODER
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import END
from dsi_t5x.settings import Settings

_PIECE_START = "\u2581"


class Dsi:
    """Writes docids in T5's own number tokens, and decodes under `prefix_allowed_tokens_fn`."""

    def __init__(self, settings: Settings, table: DocidTable) -> None:
        name = settings.pretrained.weights
        self.t5 = transformers.T5ForConditionalGeneration.from_pretrained(
            name, dropout_rate=settings.network.dropout_rate, dtype=torch.float32
        )
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self._table, self._prompt = table, settings.tasks.query_prompt
        self._max_length = len(self._tokenizer.encode(self._prompt)) + settings.tasks.query_length

        vocabulary = self._tokenizer.get_vocab()
        self._ids = np.array(
            [
                vocabulary.get(_PIECE_START + token)
                or vocabulary.get(token)
                or vocabulary[f"<extra_id_{token}>"]
                for token in table.vocabulary
            ]
        )
        self._ids[END] = self._tokenizer.eos_token_id
        self._allowed: dict[tuple[int, ...], list[int]] = {}
        self._rows: dict[tuple[int, ...], int] = {}
        for row in range(len(table.ids)):
            target = tuple(self._ids[table.target(row)].tolist())
            self._rows[target] = row
            for length, token in enumerate(target):
                allowed = self._allowed.setdefault(target[:length], [])
                if token not in allowed:
                    allowed.append(token)

    @torch.inference_mode()
    def search(self, texts: Sequence[str], beams: int) -> list[int]:
        """The rows of each text's best documents. Like ours, it stops at the longest docid."""
        eos = self._tokenizer.eos_token_id
        if self.t5.training:
            self.t5.eval()
        sequences = self.t5.generate(
            **self._inputs(texts),
            num_beams=beams,
            num_return_sequences=beams,
            max_new_tokens=self._table.depth,
            length_penalty=0.0,
            early_stopping=True,
            prefix_allowed_tokens_fn=lambda _, ids: self._allowed.get(
                tuple(ids[1:].tolist()), [eos]
            ),
        )
        targets = (
            ids[: ids.index(eos) + 1] if eos in ids else ids for ids in sequences[:, 1:].tolist()
        )
        return [self._rows[tuple(target)] for target in targets]

    def loss(self, texts: Sequence[str], rows: Sequence[int]) -> torch.Tensor:
        """Returns the cross-entropy of the docids in these rows of the table."""
        targets = [torch.tensor(self._ids[self._table.target(row)]) for row in rows]
        labels = torch.nn.utils.rnn.pad_sequence(targets, batch_first=True, padding_value=IGNORED)
        return self.t5.train()(**self._inputs(texts), labels=labels, use_cache=False).loss

    def _inputs(self, texts: Sequence[str]) -> Mapping[str, torch.Tensor]:
        return self._tokenizer(
            [f"{self._prompt} {text}" for text in texts],
            padding=True,
            truncation=True,
            max_length=self._max_length,
            return_tensors="pt",
        )


def has_bfloat16() -> bool:
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def embedder(batch_size: int, name: str = DUAL_ENCODER) -> Callable[[Sequence[str]], np.ndarray]:
    """In float32, as ours is. A model stored in bfloat16 would load as that, and be far slower."""
    model = SentenceTransformer(name, device="cpu", model_kwargs={"dtype": torch.float32})
    return functools.partial(model.encode, batch_size=batch_size, show_progress_bar=False)


def dual_encoder(texts: Sequence[str], k: int) -> Callable[[str], object]:
    """Exact search in FAISS."""
    embed = embedder(8)
    vectors = embed(texts)
    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    return lambda query: index.search(embed([query]), k)


def bm25(texts: Sequence[str], k: int) -> Callable[[str], object]:
    terms = functools.partial(
        bm25s.tokenize, stemmer=Stemmer.Stemmer("english"), return_ids=False, show_progress=False
    )
    index = bm25s.BM25()
    index.index(terms(texts), show_progress=False)
    return lambda query: index.retrieve(terms([query]), k=k, show_progress=False)
