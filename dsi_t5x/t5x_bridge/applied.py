"""Which bindings a T5X program applies. It refuses any other, and records no other."""

from collections.abc import Container, Sequence

from dsi_t5x import bindings, recipes
from dsi_t5x.bindings import Binding
from dsi_t5x.errors import DsiError
from dsi_t5x.mixture.run_settings import require_for_run
from dsi_t5x.models.choice import applied
from dsi_t5x.sections import Scope
from dsi_t5x.settings import Settings
from dsi_t5x.store.data_folder import DataFolder
from dsi_t5x.store.run_record import RunRecord

_PROGRAMS = ("train", "evaluate", "infer")
_REMEDY = "nothing in this run refers to it, and gin/runs has the names that are used"


def require_reached(recipe: str, macros: Container[str]) -> set[str]:
    """Refuses what neither the program nor these `macros` reach. Returns the functions that do."""
    given, every = recipes.users_bindings(recipe), bindings.every()
    programs = {item.selector for item in every if item.selector.rpartition(".")[2] in _PROGRAMS}
    found = _reached_by_us(given).union(*map(bindings.reached, programs))
    for macro in (item for item in every if item.is_macro and item.name in macros):
        found |= {macro, *bindings.reached_from(macro)}
    bindings.require_reached(given, found, _REMEDY)
    return {item.selector.rpartition(".")[2] for binding in found for item in binding.references}


def require_called(recipe: str) -> None:
    """Once a run is set up, refuses a binding that T5X has passed over or has overridden itself."""
    given = recipes.users_bindings(recipe)
    ours = _reached_by_us([binding for binding in given if not binding.selector.startswith("t5x.")])
    called = [
        binding
        for binding in given
        if binding in ours or binding.is_macro or bindings.was_applied(binding)
    ]
    bindings.require_reached(given, called, "this run sets that itself, or never calls it")


def _reached_by_us(given: Sequence[Binding]) -> set[Binding]:
    return recipes.reached_by_settings(given).union(*map(bindings.reached, ["dsi.Run", "dsi.Pod"]))


def applied_settings(
    recipe: str, settings: Settings, docids: str, here: Scope, unread: Container[str] = ()
) -> list[str]:
    """Returns the settings that act in this run. Any other that the user has bound is refused."""
    scopes = {
        name: where for name, where in applied(settings, docids).items() if name not in unread
    }
    require_for_run(recipes.settings_among(recipes.users_bindings(recipe)), scopes, here, recipe)
    return [name for name, scope in scopes.items() if scope & (Scope.DATA | here)]


def require_match(record: RunRecord, where: str, stored: DataFolder, settings: Settings) -> None:
    """The data, the network's shape and the form of its inputs must be as in training."""
    record.require_data(where, stored.table.fingerprint, stored.tokenizer.digest)
    scopes, then = applied(record.settings, stored.manifest.docids), record.settings.by_name()
    kept = [name for name, scope in scopes.items() if Scope.PER_RUN in scope]
    if changed := [f"{n} = {then[n]!r}" for n in settings.differences(record.settings, kept)]:
        raise DsiError(f"{where} was trained with {', '.join(changed)}; use the same gin files")
