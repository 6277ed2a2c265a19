"""The DSI that people run today: T5 in Transformers on PyTorch, at its best settings."""

from collections.abc import Mapping

import numpy as np
import torch
import transformers

from dsi_t5x.docids.table import END, DocidTable

_IGNORED = -100
_PIECE_START = "\u2581"


class Peer:
    """Writes docids in T5's own number tokens, and decodes under `prefix_allowed_tokens_fn`."""

    def __init__(self, name: str, table: DocidTable, prompt: str, dropout_rate: float) -> None:
        self._model = transformers.T5ForConditionalGeneration.from_pretrained(
            name, dropout_rate=dropout_rate, dtype=torch.float32
        )
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self._table, self._prompt = table, prompt
        # Fused AdamW takes a faster step on a CPU than either library's Adafactor.
        self._optimizer = torch.optim.AdamW(self._model.parameters(), lr=1e-4, fused=True)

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

    def train_step(self, batch: Mapping[str, np.ndarray]) -> float:
        """One update on one of our batches, whose docid tokens follow T5's vocabulary."""
        inputs = torch.tensor(batch["encoder_input_tokens"], dtype=torch.long)
        targets = batch["decoder_target_tokens"]
        labels = self._ids.take(targets - self._model.config.vocab_size, mode="clip")
        self._model.train()
        loss = self._model(
            input_ids=inputs,
            attention_mask=inputs != 0,
            labels=torch.tensor(np.where(targets == 0, _IGNORED, labels)),
            use_cache=False,
        ).loss
        loss.backward()
        self._optimizer.step()
        self._optimizer.zero_grad()
        return loss.item()

    @torch.inference_mode()
    def search(self, text: str, beams: int, max_length: int) -> list[int]:
        """The rows of the best `beams` documents. Like ours, it stops at the longest docid."""
        eos = self._tokenizer.eos_token_id
        if self._model.training:
            self._model.eval()
        inputs = self._tokenizer(
            f"{self._prompt} {text}", truncation=True, max_length=max_length, return_tensors="pt"
        )
        sequences = self._model.generate(
            **inputs,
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
