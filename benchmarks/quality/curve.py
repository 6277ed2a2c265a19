"""A run's learning curve: python -m benchmarks.quality.curve FOLDER --out FILE"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.command_line import new_app, run
from dsi_t5x.errors import DsiError
from dsi_t5x.evaluation.measures import label
from dsi_t5x.t5x_bridge.model_folder import logged_metrics

app = new_app()


@app.command()
def curve(
    folder: Annotated[str, Argument(help="An index, or the MODEL_DIR of t5x.train.")],
    out: Annotated[Path, Option(metavar="FILE", help="Its suffix chooses the format.")],
) -> None:
    """Plot Hits@1 and Hits@10 on dev at each check."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    logged = sorted(logged_metrics(folder, "queries").items())
    curves = {} if logged else StoredIndex.open(folder).files.read_curves()
    figure = Figure(figsize=(6.4, 3.4), layout="constrained")
    axes = figure.add_subplot(xlabel="Training step", ylabel="dev, %")
    for measure in ("hits@10", "hits@1"):
        points = curves.get(f"dev/{measure}") or [(step, own[measure]) for step, own in logged]
        if not points:
            raise DsiError(f"{folder} holds no scores; train on data that has a dev split")
        steps, scores = [step for step, _ in points], [100 * score for _, score in points]
        axes.plot(steps, scores, marker="o", label=f"{label(measure)}, ending at {scores[-1]:.1f}")
    axes.set_ylim(bottom=0)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(out)


if __name__ == "__main__":
    run(app)
