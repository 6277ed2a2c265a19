"""What `Pretrained` names: a model on the hub, in a folder or in a bucket, or a T5X checkpoint."""

import dataclasses

from dsi_t5x.docids.table import DocidTable
from dsi_t5x.errors import DsiError
from dsi_t5x.models.base import Model, shapes
from dsi_t5x.models.choice import model_class, with_own_code
from dsi_t5x.nn.params import Params, Tensors
from dsi_t5x.nn.tokenizer import Tokenizer
from dsi_t5x.settings import Bindings, Settings
from dsi_t5x.store import remote
from dsi_t5x.store.run_record import RunRecord
from dsi_t5x.store.stored_index import StoredIndex
from dsi_t5x.store.t5x_checkpoint import is_checkpoint, read_tensors


def complete(bindings: Bindings) -> Settings:
    """The settings that are bound. Those left open come with the weights, which may download."""
    settings = Settings.of(bindings := with_own_code(bindings))
    weights, model = settings.pretrained.weights, model_class(settings)
    if weights and not is_checkpoint(weights):
        return Settings.of(model.implied_settings(_local(weights)), bindings)
    if weights and model.starts_from_corpus and (record := RunRecord.beside(weights)):
        then = dataclasses.asdict(record.settings)
        prompts = {name: then["tasks"][name] for name in ("query_prompt", "document_prompt")}
        network = {"vocab_size": then["network"]["vocab_size"]}
        implied = {"encoder": then["encoder"], "network": network, "tasks": prompts}
        return Settings.of(implied, bindings)
    return settings


def pretrained_tokenizer(settings: Settings) -> Tokenizer:
    source = settings.pretrained.tokenizer or settings.pretrained.weights
    if source is None or is_checkpoint(source):
        raise DsiError("these weights come with no tokenizer; bind Pretrained.tokenizer")
    return Tokenizer.from_pretrained(_local(source))


def pretrained_tensors(model: Model) -> Tensors:
    if not (weights := model.settings.pretrained.weights):
        return {}
    if is_checkpoint(weights):
        return read_tensors(weights)
    return model.changed("pretrained", weights=_local(weights)).read_pretrained()


def require_same_docids(model: Model, table: DocidTable) -> None:
    """A checkpoint of one of our own runs has learned that run's docids."""
    weights = str(model.settings.pretrained.weights)
    if record := RunRecord.beside(weights):
        record.require_data(weights, table.fingerprint, model.tokenizer.digest)


def weights_for_run(model: Model, stored: StoredIndex, seed: int) -> Params:
    """Where a run on a prepared folder starts. The folder holds any warm start."""
    if model.starts_from_corpus and not is_checkpoint(str(model.settings.pretrained.weights)):
        return network_weights(model, stored)
    require_same_docids(model, stored.table)
    return model.first_weights(pretrained_tensors(model), stored.table, seed)


def network_weights(model: Model, stored: StoredIndex) -> Params:
    """A folder's weights, without those that it keeps only for adding documents."""
    params = stored.read_weights()
    return {name: params[name] for name in shapes(model, stored.trie)}


def _local(model: str) -> str:
    return str(remote.local_copy(model)) if remote.is_remote(model) else model
