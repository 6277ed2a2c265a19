"""Which settings `t5x.train` applies. It refuses to be given any other, and records no other."""

import gin

from dsi_t5x import recipes
from dsi_t5x.errors import DsiError
from dsi_t5x.models.choice import unused_by_the_run, unused_settings
from dsi_t5x.settings import Settings
from dsi_t5x.store.run_record import RunRecord
from dsi_t5x.store.stored_index import StoredIndex

_OF_THE_SCHEDULE = ("Training.learning_rate", "Training.warmup")
_OF_THE_LOOP = tuple(
    f"Training.{n}" for n in ("batch", "epochs", "query", "min", "max", "check", "dev", "replay")
)
_MACROS = "BATCH_SIZE, TRAIN_STEPS, PERIOD"
_OF_OTHER_RUNS = ("INFER_DIR",)
_FIXED = ("Architecture.", "Encoder.", "Optimizer.name", "T5Config.", "Tasks.")
"""How the names begin of the settings that weights depend on."""
_FREE = ("dtype", "_rate", "_buckets")
"""How the names of the exceptions end."""


def unapplied_settings(recipe: str, settings: Settings, docids: str) -> tuple[str, ...]:
    """How their names begin. Only a recipe or a model's file may bind them."""
    files = [f"gin/recipes/{recipe}.gin"] if recipe in recipes.names("recipes") else []
    read = recipes.overriding({n: v for file in files for n, v in recipes.values_in(file).items()})
    unused, of_the_run = unused_settings(settings, docids), unused_by_the_run(settings, docids)
    read.refuse(of_the_run, f"does nothing with the recipe {recipe}; leave it out")
    read.refuse(_OF_THE_LOOP, f"is for dsi index; under T5X, set {_MACROS} or another macro")
    for macro in set(recipes.unused_macros()).difference(_OF_OTHER_RUNS):
        raise DsiError(f"nothing uses the gin macro {macro}; gin/runs has the names that are used")

    if "one_machine_schedule" not in gin.config_str():
        read.refuse(_OF_THE_SCHEDULE, "is for train_short.gin; set LEARNING_RATE or WARMUP_STEPS")
        return *unused, "Training."
    usual = recipes.values_in("gin/runs/train.gin")
    for macro in usual.keys() & {"LEARNING_RATE", "WARMUP_STEPS"}:
        if gin.query_parameter(f"%{macro}") != usual[macro]:
            raise DsiError(
                f"train_short.gin has no use for {macro}; bind {' or '.join(_OF_THE_SCHEDULE)}"
            )
    return *unused, *_OF_THE_LOOP


def require_match(record: RunRecord, where: str, stored: StoredIndex, settings: Settings) -> None:
    """The data, the network's shape and the form of its inputs must be as in training."""
    record.require_data(where, stored.table.fingerprint, stored.tokenizer.digest)
    unused, now = unused_settings(record.settings, stored.manifest.docids), settings.by_name()
    changed = [
        f"{name} = {then!r}"
        for name, then in record.settings.by_name().items()
        if name.startswith(_FIXED) and not name.startswith(unused) and not name.endswith(_FREE)
        if then != now[name]
    ]
    if changed:
        raise DsiError(f"{where} was trained with {', '.join(changed)}; use the same gin files")
