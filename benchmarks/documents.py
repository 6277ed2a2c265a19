"""Late additions and long documents, with no training queries: python -m benchmarks.documents"""

import collections
import itertools
import random
import statistics
import tempfile
import time
from collections.abc import Container
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dsi_t5x import Document, Index
from dsi_t5x.cli.running import new_app, run
from dsi_t5x.corpus.sources import read_corpus
from dsi_t5x.corpus.splits import read_dataset

Corpus = Annotated[Path, Argument(help="A BEIR folder, with one relevant document a query.")]
Questions = list[tuple[str, str]]

app = new_app()


def read(corpus: Path, *splits: str) -> tuple[list[Document], Questions]:
    """The documents, and each question with the id of its answer."""
    found = read_corpus(corpus)
    documents, ids = found.documents, found.places
    judged = (read_dataset(corpus, split, None, None, ids) for split in splits)
    return documents, [(q.text, name) for split in judged for q, name in split.pairs(ids)]


def report(
    label: str, index: Index, questions: Questions, answers: Container[str] | None = None
) -> None:
    chosen = [(text, name) for text, name in questions if answers is None or name in answers]
    found = [[hit.id for hit in hits] for hits in index.search_many(text for text, _ in chosen)]
    pairs = list(zip(found, chosen, strict=True))
    hits = (statistics.fmean(name in ids[:k] for ids, (_, name) in pairs) for k in (1, 10))
    print(f"| {label} | {len(chosen):,} | {' / '.join(f'{100 * h:.1f}' for h in hits)} |")


@app.command()
def adding(corpus: Corpus) -> None:
    """Index a random four fifths, and add the rest. No question is trained on, so all are used."""
    documents, questions = read(corpus, "train", "dev", "test")
    random.Random(0).shuffle(documents)
    new, old = documents[: len(documents) // 5], documents[len(documents) // 5 :]
    with tempfile.TemporaryDirectory() as out:
        index = Index.build(old, out, recipe="fast")
        report("old documents, before", index, questions, {d.id for d in old})
        began = time.monotonic()
        index.add(new)
        print(f"Added {len(new):,} documents in {time.monotonic() - began:.1f} s.")
        report("old documents, after", index, questions, {d.id for d in old})
        report("added documents", index, questions, {d.id for d in new})


@app.command()
def growing(corpus: Corpus, recipe: Annotated[str, Option(metavar="NAME")] = "pag") -> None:
    """Begin with 3 documents, and add half as many again until all are in."""
    documents, questions = read(corpus, "test")
    with tempfile.TemporaryDirectory() as grown, tempfile.TemporaryDirectory() as fresh:
        index = Index.build(documents[:3], grown, recipe=recipe)
        while (size := len(index)) < len(documents):
            index.add(documents[size : size + size // 2])
        report("grown", index, questions)
        report("fresh", Index.build(documents, fresh, recipe=recipe), questions)


@app.command()
def joined(corpus: Corpus) -> None:
    """Join the paragraphs of each title, and score the questions on each third of the text."""
    paragraphs, questions = read(corpus, "test")
    articles = collections.defaultdict(list)
    for paragraph in paragraphs:
        articles[paragraph.title].append(paragraph)
    places = {}
    for title, parts in articles.items():
        ends = list(itertools.accumulate(len(part.text) for part in parts))
        for part, end in zip(parts, ends, strict=True):
            places[part.id] = title, int(3 * (end - len(part.text) / 2) / ends[-1])

    documents = [
        Document(t, "\n\n".join(p.text for p in parts), t) for t, parts in articles.items()
    ]
    with tempfile.TemporaryDirectory() as out:
        index = Index.build(documents, out, recipe="fast")
    for third, label in enumerate(("first", "middle", "last")):
        chosen = [(text, places[name][0]) for text, name in questions if places[name][1] == third]
        report(f"{label} third", index, chosen)


if __name__ == "__main__":
    run(app)
