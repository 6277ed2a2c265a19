"""Where training starts, under either runner: Hugging Face's weights, T5X's, or random ones."""

import dataclasses
from typing import Any

import jax

from dsi_t5x import networks
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import Trie
from dsi_t5x.errors import DsiError
from dsi_t5x.model import fast, t5_weights, text_encoder
from dsi_t5x.model.model_card import ModelCard, read_card
from dsi_t5x.model.t5 import T5, Params
from dsi_t5x.model.text_encoder import TextEncoder
from dsi_t5x.model.tokenizer import EOS, Tokenizer
from dsi_t5x.settings import Settings
from dsi_t5x.store import remote
from dsi_t5x.store.prepared import Prepared
from dsi_t5x.store.run_record import RunRecord, model_dir_of
from dsi_t5x.store.t5x_checkpoint import is_checkpoint, read_tensors


def stated_settings(settings: Settings) -> dict[str, dict[str, Any]]:
    """By section, the settings that come with the pretrained weights."""
    weights = settings.pretrained.weights
    if settings.fast.enabled:
        card = _card(weights)
        return {
            "encoder": dataclasses.asdict(card.encoder),
            "network": {"vocab_size": TextEncoder(card.encoder).vocab_size},
            "tasks": {"query_prompt": card.query_prompt, "document_prompt": card.document_prompt},
        }
    if not weights or is_checkpoint(weights):
        return {}
    return {"network": t5_weights.pretrained_sizes(_hub_name(weights))}


def starting_tokenizer(settings: Settings) -> Tokenizer:
    source = settings.pretrained.tokenizer or settings.pretrained.weights
    if source is None or is_checkpoint(source):
        raise DsiError("these weights come with no tokenizer; bind Pretrained.tokenizer")
    return Tokenizer.from_pretrained(_hub_name(source))


def require_fit(tokenizer: Tokenizer, settings: Settings) -> None:
    if not settings.fast.enabled and not tokenizer.is_t5:
        raise DsiError(
            "the tokenizer does not begin with <pad>, </s> and <unk>; a T5 network needs a T5 "
            "tokenizer, and a data folder prepared with --recipe paper or qg"
        )
    if tokenizer.size > settings.network.vocab_size:
        raise DsiError(
            f"the tokenizer has {tokenizer.size:,} tokens and the network "
            f"{settings.network.vocab_size:,}; choose the model's own tokenizer, or raise "
            "T5Config.vocab_size"
        )
    if bert := settings.encoder.bert:
        tasks = settings.tasks
        prompt = max(
            len(tokenizer.encode_prompt(p)) for p in (tasks.query_prompt, tasks.document_prompt)
        )
        room = bert.max_position_embeddings - prompt - 2
        if max(tasks.query_length, tasks.document_length) > room:
            raise DsiError(
                f"the encoder reads {room} tokens of text at most; lower Tasks.query_length and "
                "Tasks.document_length"
            )


def starting_encoder(settings: Settings, tokenizer: Tokenizer) -> Params:
    """The weights of the fast network's encoder."""
    encoder, weights = TextEncoder(settings.encoder), str(settings.pretrained.weights)
    if not is_checkpoint(weights):
        return text_encoder.pretrained_params(encoder, _hub_name(weights), tokenizer)
    tensors = {n.removeprefix("encoder/"): t for n, t in read_tensors(weights).items()}
    return t5_weights.matching(networks.shapes(encoder), tensors, weights)


def starting_params(
    settings: Settings, table: DocidTable, tokenizer: Tokenizer, seed: int
) -> Params:
    """A checkpoint's weights, or pretrained ones and new docid rows, before any warm start."""
    network = networks.create(settings, Trie.of(table), tokenizer)
    weights = settings.pretrained.weights
    if not weights:
        return jax.jit(networks.random_params, static_argnums=0)(network, jax.random.key(seed))
    if is_checkpoint(weights):
        if record := RunRecord.read(model_dir_of(weights)):
            record.require_data(weights, table.fingerprint, tokenizer.digest)
        tensors = read_tensors(weights)
    elif isinstance(network, T5):
        tensors = t5_weights.read_hugging_face(_hub_name(weights), settings.network)
    else:
        # Compiled without the encoder, whose random weights are then never made.
        others = jax.jit(lambda key: networks.random_params(network, key) | {"encoder": None})
        return others(jax.random.key(seed)) | {"encoder": starting_encoder(settings, tokenizer)}
    return from_tensors(network, weights, tensors, table, tokenizer, seed)


def from_tensors(
    network: networks.Network,
    name: str,
    tensors: dict[str, Any],
    table: DocidTable,
    tokenizer: Tokenizer,
    seed: int,
) -> Params:
    """The network's weights from named tensors. A T5 gets the docid rows that they lack."""
    if not isinstance(network, T5):
        return t5_weights.matching(networks.shapes(network), tensors, name)
    # END is spelt by no text, and starts as T5's own end of sequence.
    spellings = [ids or [EOS] for ids in tokenizer.encode(table.vocabulary)]
    return t5_weights.pretrained_params(network, name, tensors, spellings, seed)


def needs_warm_start(settings: Settings) -> bool:
    weights = str(settings.pretrained.weights)
    return settings.fast.enabled and settings.fast.warm_start and not is_checkpoint(weights)


def params_for_run(settings: Settings, prepared: Prepared, seed: int) -> Params:
    """Where a run on a prepared folder starts. The folder holds the fast network's warm start."""
    params = starting_params(settings, prepared.table, prepared.tokenizer, seed)
    if not needs_warm_start(settings):
        return params
    stored = prepared.read_weights()
    return params | {name: stored[name] for name in fast.WARM_STARTED}


def require_suited(prepared: Prepared, settings: Settings) -> None:
    """Refuses a run that the folder's warm start, generated queries or tokenizer do not serve."""

    def warm_start(s: Settings) -> tuple[object, ...]:
        return needs_warm_start(s), s.pretrained.weights, s.encoder, s.fast.memory_dim

    if needs_warm_start(settings) and warm_start(settings) != warm_start(
        prepared.manifest.settings
    ):
        raise DsiError(
            f"{prepared.location} holds no warm start for these settings; prepare it with the "
            "run's recipe, model and Fast.memory_dim"
        )
    if settings.generation.per_document and not prepared.manifest.generated_pairs:
        raise DsiError(
            f"{prepared.location} holds no generated queries; prepare it with --recipe qg or "
            "--generated-queries"
        )
    require_fit(prepared.tokenizer, settings)


def _card(weights: str | None) -> ModelCard:
    if weights and not is_checkpoint(weights):
        return read_card(_hub_name(weights))
    record = RunRecord.read(model_dir_of(weights)) if weights else None
    if record is None or not record.settings.fast.enabled:
        raise DsiError(
            "the fast network starts from a pretrained encoder on the hub or in a folder; "
            "choose one with --model, or use --recipe paper"
        )
    tasks = record.settings.tasks
    return ModelCard(record.settings.encoder, tasks.query_prompt, tasks.document_prompt)


def _hub_name(model: str) -> str:
    """A name on the hub or a local folder as it is, and a remote folder's local copy."""
    return str(remote.local_copy(model)) if remote.is_remote(model) else model
