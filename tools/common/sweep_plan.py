"""A sweep's runs: the bindings that each step gets, and the folders that they lead to."""

import dataclasses
import hashlib
import itertools
import json
import re
from collections.abc import Mapping, Sequence

from dsi_t5x.errors import DsiError
from dsi_t5x.models.choice import unused_settings
from dsi_t5x.settings import FOR_THE_DATA, Settings
from dsi_t5x.store import remote
from dsi_t5x.t5x_bridge import model_folder
from tools.common import local_runs
from tools.common.bindings import is_among, written
from tools.common.experiments import Variant, is_the_papers

_CONSTRAINED = "Decoding.constrained"
_OF_BOTH = "Pretrained.", "Architecture.", "T5Config.vocab_size"
"""These decide the data folder's tokenizer and examples, as well as the run."""
_OF_THE_SWEEP = "Docids", "Run", "DATA_DIR", "MODEL_DIR", "CACHE_DIR", "SEED", "SPLIT", "RECIPE"


@dataclasses.dataclass(frozen=True)
class Sweep:
    benchmark: str
    root: str
    variants: Mapping[str, Sequence[Variant]]
    """By experiment."""
    seeds: Sequence[int]
    given: Mapping[str, str]
    """The user's bindings, by name."""
    tables: Mapping[str, str]
    """The user's docid tables, by the variants' names for them."""

    def __post_init__(self) -> None:
        """Refuses a binding that the sweep would override, or that none of its runs could use."""
        if self.given.get(_CONSTRAINED, "True") not in ("True", "False"):
            raise DsiError(f"{_CONSTRAINED} is {self.given[_CONSTRAINED]}; give True or False")
        for name in self.given:
            if is_among(name, _OF_THE_SWEEP):
                raise DsiError(f"the sweep sets {name} itself; leave it out")
            if not any(name in self.bindings(variant) for variant in self.distinct):
                raise DsiError(f"{name} does nothing to the docids of these runs; leave it out")
            for experiment, variants in self.variants.items():
                is_size = experiment == "sizes" and name == "Pretrained.weights"
                if is_size or any(name in variant.bindings for variant in variants):
                    raise DsiError(
                        f"the experiment {experiment} sets {name} itself; leave out the binding, "
                        "or name the other experiments with --experiment"
                    )

    @property
    def distinct(self) -> list[Variant]:
        return list(dict.fromkeys(itertools.chain(*self.variants.values())))

    @property
    def is_constrained(self) -> bool:
        """On the paper's benchmarks the default is the paper's, which decodes with no trie."""
        usual = not is_the_papers(self.benchmark)
        return self.given.get(_CONSTRAINED, repr(usual)) == "True"

    def docids(self, variant: Variant) -> str:
        return self.tables.get(variant.docids, variant.docids)

    def bindings(self, variant: Variant) -> dict[str, str]:
        """All of a variant's, for a command that both prepares and trains."""
        kind = "table" if variant.docids in self.tables else variant.docids
        unused = tuple(n for n in unused_settings(Settings(), kind) if n.startswith(FOR_THE_DATA))
        own = {name: value for name, value in self.given.items() if not name.startswith(unused)}
        return ({} if self.is_constrained else {_CONSTRAINED: "False"}) | own | variant.bindings

    def data_bindings(self, variant: Variant) -> dict[str, str]:
        values = self.bindings(variant).items()
        return {name: v for name, v in values if name.startswith(FOR_THE_DATA + _OF_BOTH)}

    def training_bindings(self, variant: Variant) -> dict[str, str]:
        values = self.bindings(variant).items()
        return {name: v for name, v in values if not name.startswith(FOR_THE_DATA)}

    def name(self, variant: Variant) -> str:
        """It tells apart any two runs whose results could differ, the seed aside."""
        others = {
            name: value
            for name, value in self.bindings(variant).items()
            if not is_among(name, ["Pod", _CONSTRAINED, *variant.bindings])
        }
        decoding = [] if self.is_constrained else ["unconstrained"]
        return "-".join([variant.name, *self._marks(variant, others), *decoding])

    def data_dir(self, variant: Variant) -> str:
        name = "-".join([variant.docids, *self._marks(variant, self.data_bindings(variant))])
        return remote.join(self.root, self.benchmark, "data", name)

    def model_dir(self, variant: Variant, seed: int) -> str:
        return remote.join(self.root, self.benchmark, "runs", self.name(variant), f"seed-{seed}")

    def scores(self, variant: Variant, seed: int) -> dict[str, float] | None:
        """The test scores that were logged last, if the run has been evaluated."""
        if remote.exists(own := remote.join(self.model_dir(variant, seed), local_runs.SCORES)):
            return json.loads(remote.read_text(own))
        folder = model_folder.evaluation_dir(self.model_dir(variant, seed), "test")
        return next(reversed(model_folder.logged_metrics(folder, "queries").values()), None)

    def _marks(self, variant: Variant, values: dict[str, str]) -> list[str]:
        """A digest of the user's table, then the bindings, or their digest if they are unwieldy."""
        table, text = self.tables.get(variant.docids), "-".join(sorted(written(values)))
        marks = [digest(remote.read_bytes(table))] if table else []
        if text:
            marks.append(text if re.fullmatch(r"[\w.=-]{,60}", text) else digest(text.encode()))
        return marks


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:8]
