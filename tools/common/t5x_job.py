"""A run, as the command lines that try, train and evaluate it."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import gin
from typer import Option

from dsi_t5x import recipes
from dsi_t5x.errors import DsiError
from dsi_t5x.models.choice import complete
from dsi_t5x.settings import Run, Settings
from dsi_t5x.store import remote
from dsi_t5x.store.run_record import RunRecord
from dsi_t5x.store.stored_index import StoredIndex

Short = Annotated[
    bool, Option("--short", help="Train with gin/runs/train_short.gin, as dsi index would.")
]


@dataclasses.dataclass(frozen=True, kw_only=True)
class T5xJob:
    model: str
    recipe: str
    pod: str | None
    data_dir: str
    model_dir: str
    bindings: tuple[str, ...] = ()
    short: bool = False
    """Whether to train with `runs/train_short.gin`."""

    def command(self, program: str) -> list[str]:
        """`train` or `eval`, for a shell in a checkout."""
        return ["python", "-m", *["tools.on_hosts"] * bool(self.pod), *self.arguments(program)]

    def arguments(self, program: str) -> list[str]:
        """T5X's module for `train` or `eval`, and its flags."""
        run = self._training_files[-1] if program == "train" else program
        files = {"recipes": self.recipe, "models": self.model, "pods": self.pod, "runs": run}
        # Bindings of T5X's own names are taken to be about training.
        bindings = [b for b in self.bindings if program == "train" or not recipes.is_for_t5x(b)]
        return [
            f"t5x.{program}",
            *(f"--gin_file=gin/{folder}/{name}.gin" for folder, name in files.items() if name),
            f"--gin.DATA_DIR={self.data_dir!r}",
            f"--gin.MODEL_DIR={self.model_dir!r}",
            *(f"--gin_bindings={binding}" for binding in bindings),
        ]

    def smoke_command(self, devices: int) -> list[str]:
        """The smoke check, for a shell in a checkout on each worker of a slice."""
        return [
            *("python", "-m", "tools.smoke", "--cluster", f"--devices={devices}"),
            *(f"--recipe={self.recipe}", f"--model={self.model}", f"--pod={self.pod}"),
            *(f"--data-dir={self.data_dir}", f"--model-dir={self.model_dir}"),
            *["--short"] * self.short,
            *(f"--gin={binding}" for binding in self.bindings),
        ]

    def resolve(self) -> tuple[Settings, Run, int]:
        """The settings, the run and the steps between its checkpoints, found without T5X."""
        names = {"models": self.model, "pods": self.pod, "runs": "defaults"}
        files = [recipes.gin_file(folder, name) for folder, name in names.items() if name]
        with recipes.configured(self.recipe, None, self.own_bindings(), files):
            settings = complete(recipes.bound_values())
            return settings, recipes.bound(Run), gin.query_parameter("%PERIOD")

    def own_bindings(self) -> list[str]:
        """The bindings that need no T5X. Of the training files, those are just the macros."""
        texts = (Path(recipes.gin_file("runs", name)).read_text() for name in self._training_files)
        return [
            *re.findall(r"^[A-Z_]+ = .*", "\n".join(texts), re.MULTILINE),
            f"DATA_DIR = {self.data_dir!r}",
            f"MODEL_DIR = {self.model_dir!r}",
            *(binding for binding in self.bindings if not recipes.is_for_t5x(binding)),
        ]

    @property
    def _training_files(self) -> Sequence[str]:
        return ("train", "train_short") if self.short else ("train",)


def open_inputs(settings: Settings, run: Run) -> StoredIndex:
    """The run's data, once it is known that its cache, weights and model folder will serve."""
    from dsi_t5x.mixture import cache, registry

    stored = StoredIndex.open(run.data_dir)
    if run.use_cache:
        cache.require_usable(registry.cache_dir_of(run.data_dir, run.cache_dir), stored.manifest)
    weights = settings.pretrained.weights
    if weights and remote.is_remote(weights) and not remote.exists(weights):
        raise DsiError(f"{weights} does not exist; check Pretrained.weights")
    if record := RunRecord.read(run.model_dir):
        record.require_match(run.model_dir, stored, settings)
    return stored
