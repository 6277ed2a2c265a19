"""A sweep's runs: the bindings that each step gets, and the folders that they lead to."""

import dataclasses
import itertools
import json
from collections.abc import Mapping, Sequence

from dsi_t5x import recipes
from dsi_t5x.errors import DsiError
from dsi_t5x.models.choice import applied, is_prepared_with_weights
from dsi_t5x.sections import DECLARED, Scope, scopes_of
from dsi_t5x.settings import Generation, Settings, T5Config
from dsi_t5x.store import remote
from dsi_t5x.store.build_files import GENERATED
from dsi_t5x.t5x_bridge import model_folder
from tools.common import local_runs, provenance
from tools.common.bindings import is_among, written
from tools.common.experiments import is_the_papers
from tools.common.grids import Variant, as_name, digest, recipe_settings

_CONSTRAINED = "Decoding.constrained"
_OF_THE_DATA = {name for name, own in DECLARED.items() if own.scope == Scope.DATA}
_OF_THE_SWEEP = "Docids", "Run", "DATA_DIR", "MODEL_DIR", "CACHE_DIR", "SEED", "SPLIT", "RECIPE"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sweep:
    benchmark: str
    root: str
    split: str
    variants: Mapping[str, Sequence[Variant]]
    """By experiment."""
    seeds: Sequence[int]
    given: Mapping[str, str]
    """The user's bindings, by name."""
    tables: Mapping[str, str]
    """The user's docid tables, by the variants' names for them."""
    generated_queries: str | None

    def require_applied(self, varied: Sequence[str]) -> None:
        """Refuses a binding that the sweep would override, or that none of its runs could use."""
        if self.given.get(_CONSTRAINED, "True") not in ("True", "False"):
            raise DsiError(f"{_CONSTRAINED} is {self.given[_CONSTRAINED]}; give True or False")
        for name in (*self.given, *varied):
            if is_among(name, _OF_THE_SWEEP):
                raise DsiError(f"the sweep sets {name} itself; leave it out")
            if all(name in variant.unused for variant in self.distinct):
                raise DsiError(
                    f"{name} does nothing to the docids of these runs, or to their recipes; "
                    "leave it out"
                )
        for name, (experiment, variants) in itertools.product(self.given, self.variants.items()):
            is_size = experiment == "sizes" and name == "Pretrained.weights"
            if is_size or any(name in variant.bindings for variant in variants):
                raise DsiError(
                    f"the experiment {experiment} sets {name} itself; leave out the binding, "
                    "or name the other experiments with --experiment"
                )

    @property
    def distinct(self) -> list[Variant]:
        return list(dict.fromkeys(itertools.chain(*self.variants.values())))

    def is_constrained(self, variant: Variant) -> bool:
        """On the paper's benchmarks its recipe decodes as the paper did, with no trie."""
        usual = not (is_the_papers(self.benchmark) and variant.is_the_papers)
        return {**self.given, **variant.bindings}.get(_CONSTRAINED, repr(usual)) == "True"

    def docids(self, variant: Variant) -> str | None:
        return self.tables.get(variant.docids, variant.docids) or None

    def bindings(self, variant: Variant) -> dict[str, str]:
        own = {name: v for name, v in self.given.items() if name not in variant.unused}
        decoding = {} if self.is_constrained(variant) else {_CONSTRAINED: "False"}
        return decoding | own | variant.bindings

    def data_bindings(self, variant: Variant) -> dict[str, str]:
        """The network's sizes are left out, so that all models share a data folder."""
        scopes = applied(recipe_settings(variant.recipe), variant.docids)
        names = {name for name, scope in scopes.items() if Scope.DATA in scope}
        names = names - scopes_of(T5Config, without={"T5Config.vocab_size"}).keys() | _OF_THE_DATA
        return {name: value for name, value in self.bindings(variant).items() if name in names}

    def training_bindings(self, variant: Variant) -> dict[str, str]:
        values = self.bindings(variant).items()
        return {name: v for name, v in values if name not in _OF_THE_DATA}

    def preparation(self, variant: Variant) -> tuple[str | None, tuple[str, ...]]:
        """The generated queries and the bindings of a data folder.

        Queries are generated once, for the first folder that needs them, and lent to the others.
        """
        bindings, wanted = self.data_bindings(variant), self._generation(variant)
        first = next(own for own in self.distinct if self._generation(own) == wanted)
        queries = self.generated_queries
        if not queries and wanted.per_document and self.data_dir(first) != self.data_dir(variant):
            queries = remote.join(self.data_dir(first), "build-1", GENERATED)
        own = {n: v for n, v in bindings.items() if not (queries and n.startswith("Generation."))}
        return queries, written(own)

    def data_model(self, variant: Variant) -> str | None:
        """The model, if the data depends on it. The T5s in `gin/models` share a tokenizer."""
        is_encoder = is_prepared_with_weights(recipe_settings(variant.recipe))
        return variant.model if is_encoder or variant.model not in recipes.names("models") else None

    def name(self, variant: Variant) -> str:
        """It tells apart any two runs whose results could differ, the seed aside."""
        others = {
            name: value
            for name, value in self.bindings(variant).items()
            if not is_among(name, ["Pod", _CONSTRAINED, *variant.bindings])
        }
        decoding = [] if self.is_constrained(variant) else ["unconstrained"]
        return "-".join([variant.name, *self._marks(variant, others), *decoding])

    def data_dir(self, variant: Variant) -> str:
        own = Variant(variant.recipe, self.data_model(variant), variant.docids).name
        name = "-".join([own, *self._marks(variant, self.data_bindings(variant))])
        return remote.join(self.root, self.benchmark, "data", name)

    def model_dir(self, variant: Variant, seed: int) -> str:
        return remote.join(self.root, self.benchmark, "runs", self.name(variant), f"seed-{seed}")

    def scores(self, variant: Variant, seed: int) -> dict[str, float] | None:
        """The scores that were logged last, if the run has been evaluated as it is now."""
        if self.is_outdated(variant, seed):
            return None
        model_dir = self.model_dir(variant, seed)
        if local_runs.has_index(model_dir):
            own = remote.join(model_dir, local_runs.scores_file(self.split))
            return json.loads(remote.read_text(own)) if remote.exists(own) else None
        folder = model_folder.evaluation_dir(model_dir, self.split)
        return next(reversed(model_folder.logged_metrics(folder, "queries").values()), None)

    def run_file(self, variant: Variant, seed: int) -> str | None:
        model_dir = self.model_dir(variant, seed)
        of_t5x = remote.join(model_folder.evaluation_dir(model_dir, self.split), model_folder.RUN)
        is_local = local_runs.has_index(model_dir)
        file = remote.join(model_dir, f"{self.split}.run") if is_local else of_t5x
        return file if remote.exists(file) and not self.is_outdated(variant, seed) else None

    def is_outdated(self, variant: Variant, seed: int) -> bool:
        """Whether the run's record shows that its weights and data have not been scored."""
        folders = self.data_dir(variant), self.model_dir(variant, seed)
        return provenance.is_recorded(folders[1]) and not provenance.is_current(
            *folders, self.split
        )

    def _generation(self, variant: Variant) -> Generation:
        own = [b for b in written(self.bindings(variant)) if b.startswith("Generation.")]
        if not own:
            return recipe_settings(variant.recipe).generation
        return Settings.of(recipes.read(variant.recipe, None, own).bindings).generation

    def _marks(self, variant: Variant, values: dict[str, str]) -> list[str]:
        """A digest of the user's table and of the name of their queries, then the bindings."""
        table, text = self.tables.get(variant.docids), "-".join(sorted(written(values)))
        marks = [digest(remote.read_bytes(table))] if table else []
        marks += [digest(self.generated_queries.encode())] if self.generated_queries else []
        return marks + [as_name(text)] * bool(text)
