"""A training step of T5 in Transformers, at its best settings, on one of our batches."""

from collections.abc import Callable

import torch
import transformers

from dsi_t5x.models.base import Batch
from dsi_t5x.settings import T5Config

IGNORED = -100


def random_t5(network: T5Config) -> torch.nn.Module:
    """On the GPU if there is one."""
    config = transformers.T5Config(
        vocab_size=network.vocab_size,
        d_model=network.emb_dim,
        d_kv=network.head_dim,
        d_ff=network.mlp_dim,
        num_heads=network.num_heads,
        num_layers=network.num_encoder_layers,
        num_decoder_layers=network.num_decoder_layers,
        dropout_rate=network.dropout_rate,
        feed_forward_proj="gated-gelu" if len(network.mlp_activations) > 1 else "relu",
        decoder_start_token_id=0,
    )
    device = "cuda" if torch.cuda.is_available() else "cpu"
    return transformers.T5ForConditionalGeneration(config).to(device)


def training_step(t5: torch.nn.Module, dtype: str) -> Callable[[Batch], object]:
    # Fused AdamW takes a faster step on a CPU than either library's Adafactor.
    optimizer = torch.optim.AdamW(t5.parameters(), lr=1e-4, fused=True)

    def step(batch: Batch) -> float:
        inputs, targets = (
            torch.tensor(batch[name], dtype=torch.long, device=t5.device)
            for name in ("encoder_input_tokens", "decoder_target_tokens")
        )
        # Our docid tokens follow T5's vocabulary. Any of T5's own take as long to learn from.
        labels = torch.where(targets == 0, IGNORED, targets % t5.config.vocab_size)
        with torch.autocast(inputs.device.type, torch.bfloat16, enabled=dtype == "bfloat16"):
            loss = t5.train()(inputs, inputs != 0, labels=labels, use_cache=False).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return step
