"""The settings of a run on a prepared folder: gin's, and those that the folder was made with."""

import dataclasses

from dsi_t5x.errors import DsiError
from dsi_t5x.models.choice import model_class
from dsi_t5x.pretrained import complete
from dsi_t5x.recipes import GinValues
from dsi_t5x.settings import FOR_THE_DATA, Bindings, Settings, by_name, selected
from dsi_t5x.store.manifest import TEACHER
from dsi_t5x.store.stored_index import StoredIndex
from dsi_t5x.store.t5x_checkpoint import is_checkpoint


def run_settings(bindings: Bindings, stored: StoredIndex) -> Settings:
    """Refuses bindings that the folder's docids, queries or warm start contradict."""
    bindings = GinValues(bindings, {}).for_teacher(TEACHER in stored.manifest.inputs)
    settings, prepared = complete(bindings), stored.manifest.settings
    if settings.generation.per_document and not stored.manifest.generated_pairs:
        raise DsiError(
            f"{stored.location} holds no generated queries; prepare it with this run's "
            "--recipe, or with --generated-queries"
        )
    # Queries that were brought to the folder take the place of those that the recipe generates.
    fixed = [n for n in by_name(bindings) if n.startswith(FOR_THE_DATA) and "per_document" not in n]
    if (model := model_class(settings)).own_docids or stored.trie.spans is not None:
        fixed += ["Architecture.name"]
        # Queries that are trained on are in the docids too.
        for name, count in stored.manifest.sizes.items():
            rates = (getattr(own.tasks, f"{name}_rate") for own in (settings, prepared))
            fixed += [f"Tasks.{name}_rate"] * bool(count and len(set(map(bool, rates))) > 1)
    if model.starts_from_corpus:
        fixed += ["T5Config.num_decoder_layers", "Tasks.document_prompt"]
        fixed += [] if is_checkpoint(str(settings.pretrained.weights)) else ["Pretrained.weights"]
    then, now = prepared.by_name(), settings.by_name()
    for name in fixed:
        if then[name] != now[name]:
            raise DsiError(
                f"{stored.location} was prepared with {name} = {then[name]!r}, and this run has "
                f"{now[name]!r}; prepare the data with the run's recipe, model and bindings"
            )
    own = selected(dataclasses.asdict(prepared), lambda name: name.startswith(FOR_THE_DATA))
    return Settings.of(dataclasses.asdict(settings), own)
