"""What `Pretrained` names: a model on the hub, in a folder or in a bucket, or a T5X checkpoint."""

import functools
from collections.abc import Callable

from dsi_t5x.docids.table import DocidTable
from dsi_t5x.errors import DsiError
from dsi_t5x.models.base import Model, shapes
from dsi_t5x.models.choice import is_prepared_with_weights, model_class
from dsi_t5x.models.passages import Embeddings, TokenizedCorpus
from dsi_t5x.nn.params import Params, Tensors
from dsi_t5x.nn.tokenizer import Tokenizer
from dsi_t5x.sections import Bindings, scopes_of, selected
from dsi_t5x.settings import Encoder, Settings
from dsi_t5x.store import remote
from dsi_t5x.store.build_files import CORPUS
from dsi_t5x.store.data_folder import DataFolder
from dsi_t5x.store.run_record import RunRecord
from dsi_t5x.store.t5x_checkpoint import is_checkpoint, read_tensors


def complete(bindings: Bindings) -> Settings:
    """Returns the settings that are bound.

    Those left open come with the weights, which may download.
    """
    settings = Settings.of(bindings)
    if not (weights := settings.pretrained.weights):
        return settings
    model = model_class(settings)
    if not is_checkpoint(weights):
        return Settings.of(model.implied_settings(_local(weights)), bindings)
    has_encoder = scopes_of(Encoder).keys() & model.scopes(settings, "")
    if has_encoder and (record := RunRecord.beside(weights)):
        of_the_encoder = {*scopes_of(Encoder), "T5Config.vocab_size"}
        of_the_encoder |= {"Tasks.query_prompt", "Tasks.document_prompt"}
        return Settings.of(selected(record.settings.values(), of_the_encoder), bindings)
    return settings


def with_teacher(bindings: Bindings) -> Bindings:
    """A teacher's scores turn on a T5's ranking loss, unless its weight is bound."""
    return {**bindings, "ranking": {"t5_weight": 1, **bindings["ranking"]}}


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


def initial_weights(
    model: Model,
    table: DocidTable,
    corpus: Callable[[], TokenizedCorpus],
    embed: Callable[[], Embeddings],
    seed: int,
) -> Params:
    """Returns the initial weights for both runners. Only a warm start reads the corpus."""
    settings, weights = model.settings, str(model.settings.pretrained.weights)
    if settings.loss.reference and not (settings.docids.as_text or RunRecord.beside(weights)):
        raise DsiError(
            "the frozen reference would be weights that have not learned these docids; use dsi "
            "train on a trained index, or bind Pretrained.weights to a first stage's checkpoint"
        )
    if table.trie.spans is None:  # Docids that are computed from passages are not in the weights.
        require_same_docids(model, table)
    params = model.first_weights(pretrained_tensors(model), table, seed)
    if type(model).warm_start is Model.warm_start:
        return params
    return model.warm_start(params, corpus(), table, embed, seed)


def weights_for_run(model: Model, stored: DataFolder, seed: int) -> Params:
    """Returns the initial weights of a run on a data folder."""
    if is_prepared_with_weights(model.settings):
        return network_weights(model, stored)
    documents = functools.cache(lambda: stored.files_with(CORPUS).read_documents(stored.table))
    corpus = lambda: TokenizedCorpus.stored(documents(), stored.table, stored.tokenizer)

    def embed() -> Embeddings:
        from dsi_t5x.nn.embedder import embed_with  # Few runs need BERT.

        texts = [document.content for document in corpus().documents]
        return embed_with(model.settings.clustering.encoder, texts, whole=False)

    return initial_weights(model, stored.table, corpus, embed, seed)


def network_weights(model: Model, stored: DataFolder) -> Params:
    """Returns a folder's weights, without those that it keeps only for adding documents."""
    params = stored.read_weights()
    return {name: params[name] for name in shapes(model, stored.trie)}


def _local(model: str) -> str:
    return str(remote.local_copy(model)) if remote.is_remote(model) else model
