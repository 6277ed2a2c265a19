"""Draws a T5X run's learning curve: python -m benchmarks.curve MODEL_DIR --out curve.svg"""

from pathlib import Path
from typing import Annotated

from matplotlib import rc_context
from matplotlib.figure import Figure
from typer import Argument, Option

from dsi_t5x.cli.running import new_app, run
from dsi_t5x.errors import DsiError
from dsi_t5x.evaluation.measures import label
from dsi_t5x.t5x_bridge.model_folder import logged_metrics

app = new_app()


@app.command()
def curve(
    model_dir: Annotated[str, Argument(help="The MODEL_DIR of t5x.train.")],
    out: Annotated[Path, Option(metavar="FILE", help="Its suffix chooses the format.")],
) -> None:
    """Plot Hits@1 and Hits@10 on dev at each checkpoint."""
    if not (logged := logged_metrics(model_dir, "queries")):
        raise DsiError(f"{model_dir} holds no scores; train on a data folder that has a dev split")
    figure, steps = Figure(figsize=(6.4, 3.4), layout="constrained"), sorted(logged)
    axes = figure.add_subplot(xlabel="Training step", ylabel="dev, %", ylim=(0, 100))
    for measure in ("hits@10", "hits@1"):
        scores = [100 * logged[step][measure] for step in steps]
        axes.plot(steps, scores, marker="o", label=f"{label(measure)}, ending at {scores[-1]:.1f}")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(out)


if __name__ == "__main__":
    run(app)
