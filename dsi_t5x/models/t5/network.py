"""T5 with docid tokens after its text tokens."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from dsi_t5x.docids.trie import END
from dsi_t5x.nn.layers import Table, mask_bias, padded_rows, vector
from dsi_t5x.nn.t5 import T5


class DocidT5(T5):
    """Docid token `t` has the id `vocab_size + t`, and logit `i` is of the id `first_output + i`.

    Unless the network `writes_text`, the text tokens' logits are never computed, which leaves
    about a hundred rows of 32,000.
    """

    num_docid_tokens: int
    writes_text: bool = False
    as_text: bool = False
    """Whether docid tokens stand in for text tokens, which `output_mask` then hides, with END."""

    @property
    def first_output(self) -> int:
        return 0 if self.writes_text else self.config.vocab_size

    def setup(self) -> None:
        super().setup()
        config, rows = self.config, padded_rows(self.num_docid_tokens)
        self.docid_embedder = Table(rows, config.emb_dim)
        if self.as_text:
            self.output_mask = vector("output_mask", config.vocab_size, "length")
        if not config.logits_via_embedding:
            self.docid_logits = Table(rows, config.emb_dim, config.emb_dim**-0.5)

    def _embed(self, ids: Int[Array, "*shape"]) -> Float[Array, "*shape dim"]:
        tokens = ids - self.config.vocab_size
        rows = self.docid_embedder().take(tokens, axis=0, mode="clip").astype(self.config.dtype)
        return jnp.where(tokens[..., None] < 0, super()._embed(ids), rows)

    def _project(self, hidden: Float[Array, "*shape dim"]) -> Float[Array, "*shape outputs"]:
        rows = self.docid_embedder() if self.config.logits_via_embedding else self.docid_logits()
        docids = (hidden @ rows.T)[..., : self.num_docid_tokens]
        if not self.writes_text:
            return docids
        text = super()._project(hidden)
        if self.as_text:
            text += mask_bias(self.output_mask == 0)
            docids += mask_bias(jnp.arange(self.num_docid_tokens) != END)
        return jnp.concatenate([text, docids], axis=-1)
