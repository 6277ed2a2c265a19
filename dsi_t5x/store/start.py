"""Where training starts, under either runner: Hugging Face's weights, T5X's, or random ones."""

from typing import Any

import jax

from dsi_t5x.docids.table import DocidTable
from dsi_t5x.errors import DsiError
from dsi_t5x.model import t5_weights
from dsi_t5x.model.t5 import T5, Params
from dsi_t5x.model.tokenizer import EOS, Tokenizer
from dsi_t5x.settings import Settings
from dsi_t5x.store import remote
from dsi_t5x.store.run_record import RunRecord, model_dir_of
from dsi_t5x.store.t5x_checkpoint import is_checkpoint, read_tensors


def stated_sizes(weights: str) -> dict[str, Any]:
    """The `T5Config` fields that come with some weights. A T5X checkpoint has none."""
    return {} if is_checkpoint(weights) else t5_weights.pretrained_sizes(_hub_name(weights))


def starting_tokenizer(settings: Settings) -> Tokenizer:
    source = settings.pretrained.tokenizer or settings.pretrained.weights
    if source is None or is_checkpoint(source):
        raise DsiError("these weights come with no tokenizer; bind Pretrained.tokenizer")
    return Tokenizer.from_pretrained(_hub_name(source))


def require_fit(tokenizer: Tokenizer, settings: Settings) -> None:
    if not settings.fast.enabled and not tokenizer.is_t5:
        raise DsiError(
            f"{tokenizer.path} does not begin with <pad>, </s> and <unk>; use a T5 tokenizer"
        )
    if tokenizer.size > settings.network.vocab_size:
        raise DsiError(
            f"the tokenizer has {tokenizer.size:,} tokens and the network "
            f"{settings.network.vocab_size:,}; choose the model's own tokenizer, or raise "
            "T5Config.vocab_size"
        )


def starting_params(
    settings: Settings, table: DocidTable, tokenizer: Tokenizer, seed: int
) -> Params:
    network, weights = T5.create(settings, len(table.vocabulary)), settings.pretrained.weights
    if not weights:
        return t5_weights.random_params(network, jax.random.key(seed))
    if not is_checkpoint(weights):
        tensors = t5_weights.read_hugging_face(_hub_name(weights), settings.network)
    else:
        if record := RunRecord.read(model_dir_of(weights)):
            record.require_data(weights, table.fingerprint, tokenizer.digest)
        tensors = read_tensors(weights)
    # END is spelt by no text, and starts as T5's own end of sequence.
    spellings = [ids or [EOS] for ids in tokenizer.encode(table.vocabulary)]
    return t5_weights.pretrained_params(network, weights, tensors, spellings, seed)


def _hub_name(model: str) -> str:
    """A name on the hub or a local folder as it is, and a remote folder's local copy."""
    return str(remote.local_copy(model)) if remote.is_remote(model) else model
