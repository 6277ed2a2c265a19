"""What bfloat16 costs a search in Hits: python -m benchmarks.precision INDEX CORPUS"""

import dataclasses
from pathlib import Path
from typing import Annotated

from typer import Argument

from dsi_t5x.analysis.trial import Questions, Trial
from dsi_t5x.cli import options
from dsi_t5x.cli.running import new_app, run
from dsi_t5x.model.products import transpose_kernels
from dsi_t5x.store.prepared import Prepared

app = new_app()


@app.command()
def precision(
    folder: options.IndexFolder, corpus: Annotated[Path, Argument(help="A BEIR folder.")]
) -> None:
    """Print Hits@1/10 on `test`, for the same weights in each type."""
    prepared = Prepared.open(str(folder))
    judged = Questions(corpus, "test", None, None, None).read(prepared)
    for dtype in ("float32", "bfloat16"):
        retriever = prepared.retriever(transpose_kernels(prepared.read_weights(), dtype))
        config = dataclasses.replace(retriever.network.config, dtype=dtype)
        retriever = dataclasses.replace(retriever, network=retriever.network.clone(config=config))
        scores = Trial.run(prepared, retriever, judged).scores(baselines=False)
        print(f"{dtype}: {100 * scores['hits@1']:.1f} / {100 * scores['hits@10']:.1f}")


if __name__ == "__main__":
    run(app)
