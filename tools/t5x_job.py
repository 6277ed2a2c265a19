"""A run, as the command lines that train and evaluate it."""

import dataclasses

from dsi_t5x import recipes


@dataclasses.dataclass(frozen=True, kw_only=True)
class T5xJob:
    model: str
    recipe: str
    pod: str | None
    data_dir: str
    model_dir: str
    bindings: tuple[str, ...] = ()

    def command(self, program: str) -> list[str]:
        """The arguments of `train` or `eval`, for a shell in a checkout."""
        files = {"recipes": self.recipe, "models": self.model, "pods": self.pod, "runs": program}
        # Bindings of T5X's own names are taken to be about training.
        bindings = [b for b in self.bindings if program == "train" or not recipes.is_for_t5x(b)]
        return [
            *("python", "-m", *["tools.on_hosts"] * bool(self.pod), f"t5x.{program}"),
            *(f"--gin_file=gin/{folder}/{name}.gin" for folder, name in files.items() if name),
            f"--gin.DATA_DIR={self.data_dir!r}",
            f"--gin.MODEL_DIR={self.model_dir!r}",
            *(f"--gin_bindings={binding}" for binding in bindings),
        ]
