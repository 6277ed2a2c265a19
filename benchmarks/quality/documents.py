"""A growing index, and a real folder of files: python -m benchmarks.quality.documents --help"""

import csv
import statistics
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dsi_t5x import Document, Index, Query
from dsi_t5x.app.cli import options
from dsi_t5x.app.corpus.sources import read_corpus
from dsi_t5x.app.corpus.splits import read_dataset
from dsi_t5x.app.evaluation.baselines import bm25
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.command_line import new_app, run

Corpus = Annotated[Path, Argument(help="A BEIR folder, with one relevant document a query.")]
Questions = list[tuple[str, str]]

_COPIES = (
    "policy.pdf.gz policy.txt.gz _sources _static searchindex.js fhs-3.0.html fhs-3.0.txt.gz "
    "perl-policy.html perl-policy.txt.gz menu-policy.html menu-policy-1.html autopkgtest.html "
    "debconf_specification.html copyright-format-1.0.html upgrading-checklist.html README.html"
)
"""Debian's package has each manual in several formats, of which one is kept."""

app = new_app()


def read(corpus: Path, *splits: str) -> tuple[list[Document], Questions]:
    """The documents, and each question with the id of its answer."""
    found = read_corpus(corpus)
    documents, ids = list(found.documents), found.places
    judged = (read_dataset(corpus, split, None, None, ids) for split in splits)
    return documents, [(q.text, name) for split in judged for q, name in split.pairs(ids)]


def report(label: str, index: Index, questions: Questions) -> None:
    found = [[hit.id for hit in hits] for hits in index.search_many(text for text, _ in questions)]
    pairs = list(zip(found, questions, strict=True))
    hits = (statistics.fmean(name in ids[:k] for ids, (_, name) in pairs) for k in (1, 10))
    print(f"| {label} | {len(questions):,} | {' / '.join(f'{100 * h:.1f}' for h in hits)} |")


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
def folder(
    source: Annotated[Path, Argument(metavar="FOLDER")],
    out: Annotated[Path, Option(metavar="DIR", help="For the index.")],
    recipe: options.Recipe = None,
) -> None:
    """Print how often the right file is first, and how often its passage holds the answer.

    FOLDER is /usr/share/doc/debian-policy, from Debian's package debian-policy 4.6.2.0. The
    questions are model-labelled, and were written before any search. Each has a part of the right
    file's name, and words that a passage must hold to count as an answer.
    """
    with Path(__file__).with_name("policy-questions.tsv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    index = Index.build(source, out, recipe=recipe, exclude=_COPIES.split())
    firsts = (hits[0] for hits in index.search_many(row["question"] for row in rows))
    right = [(row, hit) for row, hit in zip(rows, firsts, strict=True) if row["file"] in hit.id]
    shown = ((row, " ".join(hit.passage.text.split())) for row, hit in right if hit.passage)
    answered = sum(row["answer"].lower() in text.lower() for row, text in shown)

    stored = StoredIndex.open(str(out))
    queries = [Query(str(i), r["question"]) for i, r in enumerate(rows)]
    theirs = bm25(stored.files.read_documents(stored.table), queries, 1)
    by_bm25 = sum(rows[int(i)]["file"] in name for i, hits in theirs.items() for name, _ in hits)
    print(f"The right file is first for {len(right)} of {len(rows)}, and with BM25 for {by_bm25}.")
    print(f"The passage holds the answer in {answered} of those {len(right)}.")


if __name__ == "__main__":
    run(app)
