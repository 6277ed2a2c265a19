"""k-means on samples beside full k-means: python -m benchmarks.quality.clusters CORPUS"""

import functools
from pathlib import Path
from typing import Annotated
from unittest import mock

import numpy as np
from typer import Argument, Option

from dsi_t5x.app.corpus.sources import read_corpus
from dsi_t5x.app.corpus.splits import read_dataset
from dsi_t5x.app.store.embeddings import EmbeddingShards, Work
from dsi_t5x.command_line import new_app, run
from dsi_t5x.docids import clustering
from dsi_t5x.nn.embedder import embed_with
from dsi_t5x.settings import Clustering

app = new_app()
_SEEDS, _SAMPLES = 5, (4_096, 1_024)
"""These samples are far below the usual one, so that a small corpus is sampled at all."""


@app.command()
def clusters(
    corpus: Annotated[Path, Argument(help="A BEIR folder with a dev split.")],
    work_dir: Annotated[str, Option(metavar="DIR", help="Keeps the embeddings.")],
) -> None:
    """Print the mean and standard deviation over seeds, for the first level and the last clusters.

    A query is routed if its document is in the cluster whose centre is nearest to it.
    """
    found, settings = read_corpus(corpus), Clustering()
    rows = {name: row for row, name in enumerate(found.places)}
    asked, answers = zip(*read_dataset(corpus, "dev", None, None, rows).pairs(rows), strict=True)
    compute = functools.partial(embed_with, settings.encoder)
    shards = EmbeddingShards(Work(work_dir), settings.encoder, compute)
    points = np.array(shards.embed(lambda: (d.content for d in found.documents), len(rows)))
    queries = np.array(shards.embed(lambda: (query.text for query in asked), len(asked)))

    def measures(prefixes: list[tuple[int, ...]]) -> list[float]:
        labels = np.unique(list(map(str, prefixes)), return_inverse=True)[1]
        centres = np.array([points[labels == n].mean(axis=0) for n in range(labels.max() + 1)])
        explained = 1 - np.square(points - centres[labels]).mean() / points.var(axis=0).mean()
        nearest = np.argmax(2 * queries @ centres.T - np.square(centres).sum(axis=1), axis=1)
        routed = np.mean(nearest == labels[[rows[name] for name in answers]])
        return [len(centres), 100 * explained, 100 * routed]

    print("Sample | clusters, % of variance explained, % of queries routed | the same, last level")
    for size in (len(points), *_SAMPLES):
        with mock.patch.object(clustering, "SAMPLE", size):
            runs = [
                clustering.semantic_docids(points, settings.k, settings.c, s) for s in range(_SEEDS)
            ]
        values = [measures([d[:1] for d in ids]) + measures([d[:-1] for d in ids]) for ids in runs]
        cells = (f"{v.mean():.1f} ± {v.std(ddof=1):.1f}" for v in np.transpose(values))
        print(f"{size:,} | {' | '.join(cells)}")


if __name__ == "__main__":
    run(app)
