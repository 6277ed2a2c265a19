"""`pag` beside its parts and its rivals: python -m benchmarks.quality.rivals INDEX CORPUS"""

import dataclasses
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

from dsi_t5x.app.cli import options
from dsi_t5x.app.corpus.splits import read_dataset
from dsi_t5x.app.evaluation.baselines import FUSED_DEPTH, bm25, fused
from dsi_t5x.app.pag.model import PagModel
from dsi_t5x.app.search.retriever import Retriever
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.command_line import new_app, run
from dsi_t5x.evaluation.measures import DEPTH
from dsi_t5x.evaluation.trec import TrecRun
from dsi_t5x.models.passages import TokenizedCorpus
from dsi_t5x.records import Query

app = new_app()


def searched(stored: StoredIndex, retriever: Retriever, queries: Sequence[Query]) -> TrecRun:
    found = retriever.search([query.text for query in queries], DEPTH)
    return {
        query.id: [(stored.table.ids[row], score) for row, score in hits]
        for query, hits in zip(queries, found, strict=True)
    }


def _by_encoder(
    stored: StoredIndex, model: PagModel, texts: Sequence[str]
) -> list[list[tuple[str, float]]]:
    """Exact search with the index's encoder and passages. A document scores as its best one."""
    table, passages = stored.table, model.embedder(stored.read_weights(), for_queries=False)
    corpus = TokenizedCorpus.stored(stored.files.read_documents(table), table, model.tokenizer)
    cosines = (
        model.embedder({"encoder": passages.params}, for_queries=True).embed(texts)
        @ passages.embed_tokens(corpus.tokens, whole=True).T
    )
    ids, scores = list(table.rows), np.maximum.reduceat(cosines, list(table.rows.values()), axis=1)
    return [[(ids[i], float(row[i])) for i in np.argsort(-row)[:FUSED_DEPTH]] for row in scores]


@app.command()
def rivals(
    folder: options.IndexFolder,
    corpus: Annotated[Path, Argument(help="A BEIR folder.")],
    split: Annotated[str, Option(metavar="NAME", help="Which qrels/NAME.tsv to use.")] = "test",
) -> None:
    """Print each system's Hits@1/10, and the bytes of docids that a passage takes."""
    stored = StoredIndex.open(str(folder))
    table, model = stored.table, PagModel(stored.manifest.settings, stored.tokenizer)
    judged = read_dataset(corpus, split, None, None, table.rows)
    ids, texts = zip(*((query.id, query.text) for query in judged.queries), strict=True)

    beam = Retriever(model, stored.read_weights(), stored.trie)
    no_sets = beam.params | {"log_scales": beam.params["log_scales"].at[1].set(-np.inf)}
    every = dataclasses.replace(beam, model=model.changed("decoding", beam_size=len(table.ids)))
    runs = {
        "pag": searched(stored, beam, judged.queries),
        "every docid": searched(stored, every, judged.queries),
        "codes alone": searched(stored, dataclasses.replace(every, params=no_sets), judged.queries),
        "BM25": bm25(stored.files.read_documents(table), judged.queries, FUSED_DEPTH),
        "encoder": dict(zip(ids, _by_encoder(stored, model, texts), strict=True)),
    }
    for name, found in (runs | {"fused": fused(runs["BM25"], runs["encoder"])}).items():
        hits = (
            statistics.fmean(any(hit in judged.grades[i] for hit, _ in found[i][:k]) for i in ids)
            for k in (1, DEPTH)
        )
        print(f"{name}: {' / '.join(f'{100 * share:.1f}' for share in hits)}")
    files = stored.files.docids, stored.files.path / "trie.safetensors"
    size = sum(file.stat().st_size for file in files) / len(table.ids)
    print(f"{len(table.ids):,} passages, with {size:.0f} bytes of docids each")


if __name__ == "__main__":
    run(app)
