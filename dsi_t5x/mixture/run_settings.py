"""The settings of a run on a data folder: gin's, and those that the folder was made with."""

from collections.abc import Iterable

from dsi_t5x.bindings import require_applied
from dsi_t5x.errors import DsiError
from dsi_t5x.models.choice import applied, model_class
from dsi_t5x.pretrained import complete, with_teacher
from dsi_t5x.sections import DECLARED, Bindings, Scope, Scopes, by_name, selected
from dsi_t5x.settings import Settings
from dsi_t5x.store.data_folder import DataFolder
from dsi_t5x.store.manifest import TEACHER


def run_settings(bindings: Bindings, stored: DataFolder) -> Settings:
    """Refuses bindings that the folder's docids, queries or weights contradict."""
    manifest, prepared = stored.manifest, stored.manifest.settings
    settings = complete(with_teacher(bindings) if TEACHER in manifest.inputs else bindings)
    if settings.generation.per_document and not manifest.generated_pairs:
        raise DsiError(
            f"{stored.location} holds no generated queries; prepare it with this run's "
            "--recipe, or with --generated-queries"
        )
    scopes = {name: declared.scope for name, declared in DECLARED.items()} | applied(
        settings, manifest.docids
    )
    of_the_data = [name for name, scope in scopes.items() if scope == Scope.DATA]
    # Queries that were brought to the folder take the place of those that the recipe generates.
    fixed = [
        name for name in by_name(bindings) if name in of_the_data and "per_document" not in name
    ]
    if stored.trie.spans is not None or model_class(settings).docid_kind:
        # These docids are the model's own, and hold words of the queries that it trains on.
        fixed.insert(0, "Architecture.name")
        for task in ("retrieval", "generated"):
            if manifest.sizes[task] and settings.tasks.trains_on(task) != prepared.tasks.trains_on(
                task
            ):
                fixed.append(f"Tasks.{task}_rate")
    for name in settings.differences(prepared, fixed):
        raise DsiError(
            f"{stored.location} was prepared with {name} = {prepared.by_name()[name]!r}, and this "
            f"run has {settings.by_name()[name]!r}; prepare the data with the run's recipe, model "
            "and bindings"
        )
    return Settings.of(settings.values(), selected(prepared.values(), of_the_data))


def require_for_run(given: Iterable[str], scopes: Scopes, here: Scope, recipe: str) -> None:
    """Refuses a setting that does nothing. Those of the data are for `run_settings` to check."""
    of_the_run = (name for name in given if DECLARED[name].scope != Scope.DATA)
    require_applied(of_the_run, scopes, Scope.DATA | here, f"the recipe {recipe} in this run")
