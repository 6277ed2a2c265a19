"""A run, as the command lines that try, train and evaluate it."""

import ast
import contextlib
import dataclasses
import functools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import gin
from typer import Option

from dsi_t5x import recipes
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.app.training.budget import usual_steps
from dsi_t5x.errors import DsiError
from dsi_t5x.models.choice import create_model, is_prepared_with_weights, model_class
from dsi_t5x.models.losses import require_callable
from dsi_t5x.pretrained import complete, require_same_docids
from dsi_t5x.sections import DECLARED, Scope
from dsi_t5x.settings import Pod, Run, Settings
from dsi_t5x.store import remote
from dsi_t5x.store.run_record import RunRecord
from dsi_t5x.t5x_bridge import applied
from dsi_t5x.t5x_bridge.slices import Slice
from tools.common.bindings import is_among, parsed

_LENGTH = {"epochs", "query_epochs", "max_steps"}
_SCHEDULE = {"learning_rate", "warmup"}
_OF_T5X = re.compile(
    r"\s*((\w+/)?(train|evaluate|infer|trainer|utils|seqio|t5x|adafactor|optimizers)\.|\w+\s*=\s*@)"
)
_OF_ANOTHER_SCHEDULE = re.compile(
    r"SCHEDULE|LEARNING_RATE|WARMUP_STEPS|learning_rate_(scheduler|fn)"
)
"""Matches the names by which a user chooses the schedule of `runs/train.gin`, or one of T5X's."""

Recipe = Annotated[
    str, Option(metavar="NAME", help="The method: paper, qg, keywords, terms, tiger or pag.")
]
Model = Annotated[
    str | None,
    Option(metavar="NAME", help="A file in gin/models.  [default: the data folder's model]"),
]
Short = Annotated[
    bool, Option("--short", help="Train with gin/runs/train_short.gin, as dsi index would.")
]


@dataclasses.dataclass(frozen=True, kw_only=True)
class T5xJob:
    model: str | None
    recipe: str
    pod: str | None
    data_dir: str
    model_dir: str
    bindings: tuple[str, ...] = ()
    short: bool = False
    """Whether to train with `runs/train_short.gin`."""

    def __post_init__(self) -> None:
        """Refuses the bindings that neither of the two programs would apply."""
        for name in parsed(self.bindings):
            if is_among(name, ("infer", "QUERIES", "INFER_DIR")):
                raise DsiError(f"{name} is for t5x.infer, which this does not run; leave it out")

    def command(self, program: str) -> list[str]:
        """`train` or `eval`, for a shell in a checkout."""
        return ["python", "-m", *["tools.on_hosts"] * bool(self.pod), *self.arguments(program)]

    def arguments(self, program: str) -> list[str]:
        """T5X's module for `train` or `eval`, and its flags."""
        files, (data_dir, model_dir, *others) = self.configuration(program)
        return [
            f"t5x.{program}",
            *(f"--gin_file={file}" for file in files),
            *(f"--gin.{data_dir}", f"--gin.{model_dir}"),
            *(f"--gin_bindings={binding}" for binding in others),
        ]

    def configuration(self, program: str) -> tuple[list[str], list[str]]:
        """Returns the gin files and the bindings of `train` or `eval`, with the folders first."""
        run = self._training_files[-1] if program == "train" else program
        names = {"recipes": self.recipe, "models": self.model, "pods": self.pod, "runs": run}
        files = [f"gin/{folder}/{name}.gin" for folder, name in names.items() if name]
        folders = [f"DATA_DIR={self.data_dir!r}", f"MODEL_DIR={self.model_dir!r}"]
        return files, folders + [b for b in self._all_bindings if program in _programs(b)]

    def smoke_command(self, devices: int) -> list[str]:
        """The smoke check, for a shell in a checkout on each worker of a slice."""
        files = {"recipe": self.recipe, "model": self.model, "pod": self.pod}
        return [
            *("python", "-m", "tools.smoke", "--cluster", f"--devices={devices}"),
            *(f"--{option}={name}" for option, name in files.items() if name),
            *(f"--data-dir={self.data_dir}", f"--model-dir={self.model_dir}"),
            *["--short"] * self.short,
            *(f"--gin={binding}" for binding in self.bindings),
        ]

    def resolve(self) -> tuple[Settings, Run, int]:
        """The settings, the run and the steps between its checkpoints, found without T5X.

        A binding that `t5x.train` would refuse is refused here.
        """
        with self._configured():
            settings = complete(recipes.bound_values())
            applied.require_reached(self.recipe, self._macros_of_t5x)
            here = Scope.RUN | Scope.SCHEDULE if self._training_files[1:] else Scope.RUN
            applied.applied_settings(self.recipe, settings, settings.docids.default, here)
            return settings, recipes.bound(Run), gin.query_parameter("%PERIOD")

    def slice(self) -> Slice:
        """The pod's, once it is known that the model and the batch divide among its chips."""
        settings, run, _ = self.resolve()
        with self._configured():
            return Slice.of(recipes.bound(Pod), run, settings.network.num_heads)

    def completed(self) -> Self:
        """Returns the run that is planned, tried and launched, with all that was left open."""
        return self._with_folders_model()._with_recipes_length()

    def _with_folders_model(self) -> Self:
        """If no model is named, the job gets the one that its data folder was prepared for."""
        if self.model or "Pretrained.weights" in parsed(self.bindings):
            return self
        settings, run, _ = self.resolve()
        theirs = StoredIndex.open(run.data_dir).manifest.settings
        if model_class(theirs) is not model_class(settings):
            raise DsiError(
                f"{run.data_dir} was prepared for another kind of model than the recipe "
                f"{self.recipe} trains; give its --recipe"
            )
        size = str(self.pod).partition("_")[0]
        if size in recipes.names("models") and not is_prepared_with_weights(settings):
            pods = dataclasses.replace(self, model=size).resolve()[0]
            if pods.network.emb_dim != theirs.network.emb_dim:
                weights = theirs.pretrained.weights or "random weights"
                raise DsiError(
                    f"{run.data_dir} was prepared for {weights}, and the pod {self.pod} is for "
                    f"{size}; choose with --model"
                )
        job = self._with_defaults(_differences(settings.pretrained, theirs.pretrained))
        sizes = _differences(job.resolve()[0].network, theirs.network)
        return job._with_defaults(
            {name: size for name, size in sizes.items() if Scope.DATA in DECLARED[name].scope}
        )

    def _with_recipes_length(self) -> Self:
        """The recipe's batch and steps, if it states them. The run file's are the paper's."""
        stated = _stated(self.recipe)
        job = self._with_defaults({"BATCH_SIZE": n} if (n := stated.get("batch_size")) else {})
        is_open = "TRAIN_STEPS" not in parsed(self.bindings) and stated.keys() & _LENGTH
        if not (is_open and self.data_dir):
            return job
        settings, run, _ = job.resolve()
        sizes = StoredIndex.open(run.data_dir).manifest.sizes
        if not (steps := usual_steps(settings, sizes, run.batch_size)):
            raise DsiError(
                f"{run.data_dir} has too few queries for {self.recipe} to train by itself; "
                "give --gin TRAIN_STEPS=N"
            )
        return job._with_defaults({"TRAIN_STEPS": steps})

    def settings_on(self, stored: StoredIndex) -> Settings:
        """With those that the data folder fixes. Refuses bindings that contradict them."""
        from dsi_t5x.mixture.run_settings import run_settings

        with self._configured():
            return run_settings(recipes.bound_values(), stored)

    def open_inputs(self) -> StoredIndex:
        """The run's data, after the checks of it that the workers will make."""
        from dsi_t5x.mixture import cache
        from dsi_t5x.mixture.task_data import cache_dir_of

        run = self.resolve()[1]
        stored = StoredIndex.open(run.data_dir)
        settings = self.settings_on(stored)
        require_callable(settings.loss)
        require_same_docids(create_model(settings, stored.tokenizer), stored.table)
        if run.use_cache:
            cache_dir = cache_dir_of(run.data_dir, run.cache_dir)
            cache.require_usable(cache_dir, stored.manifest)
        weights = settings.pretrained.weights
        if weights and remote.is_remote(weights) and not remote.exists(weights):
            raise DsiError(f"{weights} does not exist; check Pretrained.weights")
        if record := RunRecord.read(run.model_dir):
            applied.require_match(record, run.model_dir, stored, settings)
        return stored

    def _with_defaults(self, values: dict[str, object]) -> Self:
        given = parsed(self.bindings)
        added = (f"{name}={value!r}" for name, value in values.items() if name not in given)
        return dataclasses.replace(self, bindings=(*added, *self.bindings))

    @contextlib.contextmanager
    def _configured(self) -> Iterator[None]:
        """Gin holds all that needs no T5X. Of the training files, that is their macros."""
        names = {"models": self.model, "pods": self.pod, "runs": "defaults"}
        files = [recipes.gin_file(folder, name) for folder, name in names.items() if name]
        bindings = [
            *(line for name in self._training_files for line in _macros(name)),
            f"DATA_DIR = {self.data_dir!r}",
            f"MODEL_DIR = {self.model_dir!r}",
            *(binding for binding in self._all_bindings if not _is_for_t5x(binding)),
        ]
        with recipes.configured(self.recipe, None, bindings, files):
            yield

    @property
    def _macros_of_t5x(self) -> set[str]:
        """The macros that T5X's own bindings would refer to."""
        theirs = " ".join([_text("train"), *filter(_is_for_t5x, self.bindings)])
        replaced = {"LEARNING_RATE", "WARMUP_STEPS"} if self._training_files[1:] else set()
        return set(re.findall(r"%(\w+)", theirs)) - replaced

    @property
    def _training_files(self) -> tuple[str, ...]:
        return ("train", "train_short") if self.short or self._has_recipes_schedule else ("train",)

    @property
    def _has_recipes_schedule(self) -> bool:
        """Whether the recipe states a schedule, and the user has chosen no other."""
        is_chosen = any(map(_OF_ANOTHER_SCHEDULE.search, parsed(self.bindings)))
        return bool(_stated(self.recipe).keys() & _SCHEDULE) and not is_chosen

    @property
    def _all_bindings(self) -> tuple[str, ...]:
        """The user's bindings, after those that give a full run the recipe's learning rate.

        Its warm-up and decay are in `runs/train_short.gin`, whose other changes are undone here.
        """
        if self.short:
            return self.bindings
        if self._has_recipes_schedule:
            usual = dict(recipes.statements_in("gin/runs/train.gin"))
            values = {
                name: ast.literal_eval(usual[name]) for name in parsed(_macros("train_short"))
            }
        else:
            rate = _stated(self.recipe).get("learning_rate")
            values = {"LEARNING_RATE": rate} if rate else {}
        return self._with_defaults(values).bindings


@functools.cache
def _stated(recipe: str) -> Mapping[str, Any]:
    """The settings of `Training` that a recipe binds."""
    return recipes.read(recipe, None, ()).bindings["training"]


def _text(run_file: str) -> str:
    return Path(recipes.gin_file("runs", run_file)).read_text(encoding="utf-8")


def _macros(run_file: str) -> list[str]:
    """The lines in which a file of `gin/runs` gives its macros their values."""
    return re.findall(r"^[A-Z_]+ = [^@].*", _text(run_file), re.MULTILINE)


def _is_for_t5x(binding: str) -> bool:
    """Whether a binding can be read only where T5X is installed."""
    return bool(_OF_T5X.match(binding))


def _programs(binding: str) -> tuple[str, ...]:
    """Those that apply a binding. T5X's own names are taken to be about training."""
    [name] = parsed([binding])
    if is_among(name, ["evaluate"]):
        return ("eval",)
    if _is_for_t5x(binding) or is_among(name, ["Training", *parsed(_macros("train"))]):
        return ("train",)
    return "train", "eval"


def _differences(ours: object, theirs: object) -> dict[str, object]:
    """By gin's names, the values of `theirs` that differ, in one class of settings."""
    section, values = type(theirs).__name__, vars(theirs)
    return {f"{section}.{name}": v for name, v in values.items() if v != getattr(ours, name)}
