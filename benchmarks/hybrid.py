"""`pag`, timed beside its own encoder with FAISS and bm25s: python -m benchmarks.hybrid"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import faiss
import numpy as np
from typer import Argument

from benchmarks import peer
from benchmarks.timing import side_by_side
from dsi_t5x import Index
from dsi_t5x.cli import options
from dsi_t5x.cli.running import new_app, run
from dsi_t5x.corpus.sources import beir_queries, read_corpus, read_queries
from dsi_t5x.store.stored_index import StoredIndex

_K, _QUERIES = 10, 200

app = new_app()


Corpus = Annotated[Path, Argument(help="A BEIR folder.")]


@app.command()
def build(corpus: Corpus) -> None:
    """Print the seconds that building takes with no queries, and that embedding alone does."""
    with tempfile.TemporaryDirectory() as out:
        command = ["index", str(corpus / "corpus.jsonl"), "--out", out, "--recipe", "pag"]
        began = time.monotonic()
        subprocess.run([sys.executable, "-m", "dsi_t5x", *command], check=True)
        print(f"dsi index, as a whole process: {time.monotonic() - began:.1f} s", flush=True)
        embed = peer.embedder(8, Index.load(out).info()["settings"]["pretrained"]["weights"])
    texts, began = [d.content for d in read_corpus(corpus).documents], time.monotonic()
    embed(texts)
    print(f"sentence-transformers, embedding alone: {time.monotonic() - began:.1f} s")


@app.command()
def search(folder: options.IndexFolder, corpus: Corpus) -> None:
    """Print a query's milliseconds. FAISS holds random vectors, on which it is just as fast."""
    stored = StoredIndex.open(str(folder))
    texts = [document.content for document in stored.files.read_documents(stored.table)]
    embed = peer.embedder(8, str(stored.manifest.settings.pretrained.weights))
    dense, sparse = faiss.IndexFlatIP(embed(texts[:1]).shape[1]), peer.bm25(texts, _K)
    dense.add(np.random.default_rng(0).standard_normal((len(texts), dense.d), np.float32))
    sides: dict[str, Callable[[str], object]] = {
        "pag": Index.load(folder).search,
        "FAISS and bm25s": lambda text: (dense.search(embed([text]), _K), sparse(text)),
    }
    queries = [query.text for query in read_queries(beir_queries(corpus))[:_QUERIES]]
    for name, seconds in side_by_side(sides, queries).items():
        print(f"{name}: {1_000 * seconds:.1f} ms")


if __name__ == "__main__":
    run(app)
