"""Training and search, timed beside their peers: python -m benchmarks.speed.peers --help

Both sides get the same pretrained weights, docids, batches, queries, dropout, beam and cores.
"""

import functools
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Annotated

import faiss
import numpy as np
from typer import Argument, Option

from benchmarks.speed.common import peer
from benchmarks.speed.common.peer_training import training_step
from benchmarks.speed.common.timing import Matmul, side_by_side
from benchmarks.speed.common.training import stepper, useful_flops
from dsi_t5x import Index
from dsi_t5x.app.cli import options
from dsi_t5x.app.corpus.sources import beir_queries, read_corpus, read_queries
from dsi_t5x.app.evaluation.baselines import DUAL_ENCODER
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.app.training.step import TrainStep, choose_batch_size
from dsi_t5x.command_line import new_app, run
from dsi_t5x.mixture.batches import batches
from dsi_t5x.mixture.task_data import TaskData
from dsi_t5x.nn.embedder import Embedder

OUT = Path(__file__).parents[1] / "out"
_K = 10
_STEPS, _QUERIES, _BATCH, _DOCUMENTS = 25, 100, 256, 1_024

Corpus = Annotated[Path, Argument(help="A BEIR folder.")]
Ratios = Iterator[tuple[str, float]]
app = new_app()


class Bench:
    """Each method prints its figures, and yields how many times as fast ours is."""

    def __init__(self, corpus: Path, folder: Path) -> None:
        self._corpus, self._folder = corpus, folder
        self._queries = [query.text for query in read_queries(beir_queries(corpus))]
        self._texts = [document.content for document in read_corpus(corpus).documents]
        self._paper = self._pretrained("paper")
        self._stored = StoredIndex.open(str(folder / "paper"))
        self._peer = peer.Dsi(self._stored.manifest.settings, self._stored.table)

    def _pretrained(self, name: str, *gin: str, docids: str = "semantic") -> Index:
        """One step at a vanishing rate gives a real index that holds the pretrained weights."""
        out, gin = self._folder / name, ("Training.learning_rate=1e-12", *gin)
        return Index.build(self._corpus, out, recipe="paper", docids=docids, steps=1, gin=gin)

    def search(self) -> Ratios:
        sides = {
            "paper": self._paper.search,
            "peer": lambda text: self._peer.search([text], _K),
            "bm25s": peer.bm25(self._texts, _K),
            "dual encoder, FAISS": peer.dual_encoder(self._texts, _K),
        }
        one = side_by_side(sides, self._queries[:_QUERIES])
        _show("One query, ms", {name: 1_000 * seconds for name, seconds in one.items()})
        yield "search_one", one["peer"] / one["paper"]

        def peer_in(size: int, texts: Sequence[str]) -> None:
            texts = sorted(texts, key=len)
            for start in range(0, len(texts), size):
                self._peer.search(texts[start : start + size], _K)

        peers = {f"peer by {size}": functools.partial(peer_in, size) for size in (16, 64)}
        ours = {"paper": self._paper.search_many}
        if peer.has_bfloat16():
            table = str(self._paper.info()["docid_table"])
            narrow = self._pretrained("narrow", "T5Config.dtype='bfloat16'", docids=table)
            ours["paper in bfloat16"] = narrow.search_many
        many = side_by_side(ours | peers, [self._queries[:_BATCH]] * 2)
        _show(f"{_BATCH} queries, s", many)
        yield "search_batch", min(many[n] for n in peers) / min(many[n] for n in ours)

        commands = {
            "dsi --help": ["--help"],
            "dsi search": ["search", str(self._folder / "paper"), self._queries[0]],
        }
        processes = {name: functools.partial(_dsi, words) for name, words in commands.items()}
        _show("Whole process, s", side_by_side(processes, range(3)))

    def train(self) -> Ratios:
        stored, size, matmul = self._stored, choose_batch_size(None), Matmul()
        params, data = stored.read_weights(), TaskData.of(stored)
        some = list(itertools.islice(batches(data, size, seed=0), _STEPS))
        for key, dtype in {"train": "float32", "train_bf16": "bfloat16"}.items():
            if dtype == "bfloat16" and not peer.has_bfloat16():
                print("This CPU has no bfloat16 units, so there is no train_bf16.")
                continue
            model = data.model.changed("network", dtype=dtype)
            ours = stepper(TrainStep(model, params, stored.trie, seed=0))
            theirs = training_step(self._peer.t5, dtype)
            seconds = side_by_side({"ours": ours, "peer": theirs, "matmul": matmul}, some)
            peak = matmul.flops / seconds.pop("matmul")
            _show(f"Examples a second, {dtype}", {name: size / s for name, s in seconds.items()})
            yield key, seconds["peer"] / seconds["ours"]
            if dtype == "float32":
                useful = statistics.fmean(useful_flops(params, b) for b in some) / seconds["ours"]
                _show("GFLOP/s", {"useful": useful / 1e9, "matmul": peak / 1e9})
                yield "train_peak", useful / peak

    def embed(self) -> Ratios:
        peers = {f"peer by {size}": peer.embedder(size) for size in (8, 32)}
        ours = Embedder.from_pretrained(DUAL_ENCODER).embed
        texts = self._texts[:_DOCUMENTS]
        seconds = side_by_side({"ours": ours, **peers}, [texts] * 2)
        _show("Documents a second", {name: len(texts) / s for name, s in seconds.items()})
        yield "embed", min(seconds[name] for name in peers) / seconds["ours"]


def _dsi(words: Sequence[str], _: object) -> None:
    subprocess.run([sys.executable, "-m", "dsi_t5x", *words], check=True, capture_output=True)


def _show(label: str, figures: dict[str, float]) -> None:
    print(f"{label}: {', '.join(f'{name} {x:.3g}' for name, x in figures.items())}", flush=True)


@app.command()
def t5(
    corpus: Corpus,
    keep: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the indexes here, for the next run.")
    ] = None,
) -> None:
    """Print both sides' figures, and write how many times as fast ours is to out/ratios.json."""
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(corpus, keep or Path(scratch))
        ratios = dict(itertools.chain(bench.train(), bench.search(), bench.embed()))
    _show("Ratios", ratios)
    OUT.mkdir(exist_ok=True)
    (OUT / "ratios.json").write_text(json.dumps(ratios, indent=2) + "\n", encoding="utf-8")


@app.command()
def pag_build(corpus: Corpus) -> None:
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
def pag_search(folder: options.IndexFolder, corpus: Corpus) -> None:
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
    queries = [query.text for query in read_queries(beir_queries(corpus))[: 2 * _QUERIES]]
    for name, seconds in side_by_side(sides, queries).items():
        print(f"{name}: {1_000 * seconds:.1f} ms")


if __name__ == "__main__":
    run(app)
