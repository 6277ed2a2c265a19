"""Time and peak memory as a corpus grows. Run each command at a size, and at a tenth of it."""

import functools
import gzip
import itertools
import resource
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import jax
import numpy as np
from typer import Argument, Option

from benchmarks.speed.common import made_up
from benchmarks.speed.common.timing import side_by_side
from benchmarks.speed.preparation import measure
from dsi_t5x import Index, recipes
from dsi_t5x.app.corpus.sources import beir_queries, read_corpus, read_queries
from dsi_t5x.app.search.retriever import Retriever, generate
from dsi_t5x.app.search.shapes import with_room
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.command_line import new_app, run
from dsi_t5x.docids.trie import Trie
from dsi_t5x.models.base import Model
from dsi_t5x.models.choice import create_model
from dsi_t5x.models.decoding import beam_width
from dsi_t5x.models.growth import GrowingModel, NewCorpus
from dsi_t5x.models.passages import TokenizedCorpus
from dsi_t5x.nn.matmul import transpose_kernels
from dsi_t5x.nn.params import Params
from dsi_t5x.pretrained import complete, pretrained_tokenizer
from dsi_t5x.settings import Clustering, Settings
from tools.common.made_up_docids import made_up_docids

_SMALL_TRIE = 10_000
_T5_RECIPES = "paper", "qg", "keywords", "terms"

Count = Annotated[int, Argument(min=1, help="How many documents.")]
Beir = Annotated[Path, Argument(help="A BEIR folder.")]
Distractors = Annotated[Path, Argument(help="More documents, as gzipped JSON Lines.")]
app = new_app(__doc__)


def report(label: str, began: float) -> None:
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1_024 / 1e9
    print(f"{label}: {time.monotonic() - began:.1f} s, {gigabytes:.2f} GB at peak", flush=True)


def _small_trie() -> Trie:
    return Trie.build(made_up_docids(_SMALL_TRIE, Clustering()))


def random_model(settings: Settings, trie: Trie) -> tuple[Model, Params]:
    """It is given token ids, so any tokenizer will do."""
    model = create_model(settings, pretrained_tokenizer(Settings()))
    return model, model.random_params(trie, seed=0)


@app.command()
def trie(count: Count) -> None:
    """Build a trie of made-up docids, and decode over it with T5-small."""
    tokens, began = made_up_docids(count, Clustering()), time.monotonic()
    built = jax.block_until_ready(Trie.build(tokens))
    report(f"Built {sum(a.nbytes for a in built.arrays().values()) / 1e6:.0f} MB", began)

    query = {"encoder_input_tokens": np.arange(1, 17)[None]}
    for tree in (_small_trie(), built):
        model, params = random_model(Settings(), tree)
        lowered = generate.lower(model, params, tree, query, 10)
        search = lowered.compile()
        steps = int(np.count_nonzero(search(params, tree, query).tokens, axis=-1).max())
        seconds = side_by_side({"": functools.partial(search, params, tree)}, [query] * 30)[""]
        print(
            f"{len(tree.token):,} nodes: {1_000 * seconds:.1f} ms for {steps} steps, "
            f"{len(lowered.as_text().splitlines()):,} lines of StableHLO"
        )


@app.command()
def passages(count: Count) -> None:
    """Give made-up passages the docids of `pag`, and search them beside 10,000."""
    settings, began = made_up.pag_settings(), time.monotonic()
    large = made_up.passage_docids(count, settings).trie
    report("Docids", began)
    small, searches = made_up.passage_docids(_SMALL_TRIE, settings).trie, {}
    for size, tree in ((_SMALL_TRIE, small), (count, large)):
        model, params = random_model(settings, tree)
        beams = beam_width(model, tree, 10)
        search = functools.partial(generate, model, params, tree, num_beams=beams)
        searches[f"{size:,} passages"] = search
    rng = np.random.default_rng(0)
    queries = [made_up.queries(1, 16, settings, rng) for _ in range(100)]
    for name, seconds in side_by_side(searches, queries).items():
        print(f"{name}: {1_000 * seconds:.1f} ms")


@app.command()
def index(
    corpus: Beir,
    distractors: Distractors,
    count: Count,
    out: Annotated[Path, Option(metavar="DIR", help="For the joined corpus and its index.")],
) -> None:
    """Run dsi index on a corpus filled up with distractors."""
    joined = shutil.copytree(corpus, out / "corpus", copy_function=shutil.copyfile)
    own = (corpus / "corpus.jsonl").read_text(encoding="utf-8").splitlines(keepends=True)
    with gzip.open(distractors, "rt", encoding="utf-8") as more:
        lines = itertools.islice(itertools.chain(own, more), count)
        (joined / "corpus.jsonl").write_text("".join(lines), encoding="utf-8")
    measure("dsi_t5x", "index", joined, "--out", out / "index")


@app.command()
def terms(corpus: Beir, distractors: Distractors, count: Count) -> None:
    """Time a query of `terms` on 10,000 documents and on more, beside one of `paper`."""
    documents = [d for source in (corpus, distractors) for d in read_corpus(source).documents]
    settings, trie = complete(recipes.read("terms", None, []).bindings), _small_trie()
    model = create_model(settings, pretrained_tokenizer(settings))

    def searching(model: GrowingModel, trie: Trie) -> Callable[[str], object]:
        params = transpose_kernels(model.random_params(trie, 0), "float32")
        retriever = Retriever(model, params, with_room(model, trie))
        return lambda text: retriever.search([text], 10)

    unused: Any = dict.fromkeys(("pretrained", "embed", "chosen_table"))
    sides = {"paper": searching(create_model(Settings(), model.tokenizer), trie)}
    for size in (_SMALL_TRIE, count):
        began = time.monotonic()
        passages = model.passages(TokenizedCorpus.of(documents[:size], model.tokenizer))
        trie = model.begin(NewCorpus(passages=passages, pairs=list, seed=0, **unused))[0].trie
        report(f"{size:,}: {sum(a.nbytes for a in trie.arrays().values()) / 1e6:.0f} MB", began)
        sides[f"terms on {size:,}"] = searching(model, trie)
    queries = [query.text for query in read_queries(beir_queries(corpus))[:100]]
    for name, seconds in side_by_side(sides, queries).items():
        print(f"{name}: {1_000 * seconds:.1f} ms")


@app.command()
def mixture(count: Count) -> None:
    """Time each T5 recipe's batches of 128 on made-up text, from step 100,000 on."""
    # These import TensorFlow, which would count in the other commands' peak memory.
    from dsi_t5x.mixture.batches import batches
    from dsi_t5x.mixture.task_data import TaskData
    from tools.cache_tasks import cache_tasks

    numbers = np.random.default_rng(0).integers(100, size=(count, 60))
    with tempfile.TemporaryDirectory() as folder:
        texts = (" ".join(map(str, row)) for row in numbers)
        queries = {str(row): f"where is {row}" for row in range(min(count, 10_000))}
        asked: Any = {"queries": queries, "qrels": [(name, name) for name in queries]}
        Index.build(texts, folder, model="tiny", docids="naive", prepare_only=True, **asked)
        cache_tasks(folder)
        stored = StoredIndex.open(folder)
        for recipe, cache in itertools.product(_T5_RECIPES, (None, f"{folder}/cache")):
            settings = complete(recipes.read(recipe, "tiny", []).bindings)
            data = TaskData(stored, create_model(settings, stored.tokenizer), cache)
            began, stream = time.monotonic(), batches(data, 128, 0, 100_000)
            next(stream)
            first, began = time.monotonic() - began, time.process_time()
            examples = 128 * sum(1 for _ in itertools.islice(stream, 400))
            rate = examples / (time.process_time() - began)
            print(
                f"{recipe}, cache {bool(cache)}: {rate:,.0f} a core-second, first in {first:.1f} s"
            )


if __name__ == "__main__":
    run(app)
