"""A split with unseen documents: python -m tools.hold_out CORPUS --documents 0.25 --out DIR"""

import collections
import random
from collections.abc import Set
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from dsi_t5x import console
from dsi_t5x.app.cli import options
from dsi_t5x.app.corpus.options import ReadOptions
from dsi_t5x.app.corpus.sources import read_corpus
from dsi_t5x.app.corpus.splits import read_split
from dsi_t5x.app.corpus.writing import write_judgements, write_records
from dsi_t5x.command_line import new_app, run
from dsi_t5x.errors import DsiError
from dsi_t5x.evaluation.summary import seen_queries
from dsi_t5x.records import Judgement, Query
from dsi_t5x.store.splits import Split, plain
from tools.common.new_folder import new_folder

app = new_app()


@app.command()
@options.reads("documents")
def hold_out(
    corpus: Annotated[Path, Argument(help="A BEIR folder, or another source with a train split.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder.")],
    documents: Annotated[
        float, Option(metavar="SHARE", help="The share that is to have no training query.")
    ] = 0.25,
    seed: options.Seed = 0,
    **given: Any,
) -> None:
    """Write a BEIR folder without the training queries of randomly chosen documents."""
    if not 0 < documents < 1:
        raise DsiError(f"--documents is {documents:g}; give a share between 0 and 1, such as 0.25")
    with new_folder(out) as staged:
        read = read_corpus(corpus, reading := ReadOptions.of("documents", **given))
        if "train" not in read.splits:
            raise DsiError(f"{corpus} has no train split, so all its documents are unseen already")
        splits = {name: read_split(*own, read.places, reading) for name, own in read.splits.items()}
        splits["train"] = _held_out(splits["train"], read.places.keys(), documents, seed)
        seen = splits["train"].relevant_documents

        (staged / "qrels").mkdir()
        write_records(staged / "corpus.jsonl", read.documents)
        write_records(staged / "queries.jsonl", _queries(splits))
        for name, split in splits.items():
            write_judgements(staged / "qrels" / f"{name}.tsv", _judgements(split))
    console.note(
        f"{len(read.places) - len(seen):,} of {len(read.places):,} documents are held out."
    )
    for name, split in splits.items():
        unseen = len(split.queries) - len(seen_queries(split, splits["train"]))
        console.note(f"{name} has {len(split.queries):,} queries, of which {unseen:,} are unseen.")


def _held_out(train: Split, ids: Set[str], share: float, seed: int) -> Split:
    """Returns the training split in which that share of the documents has no relevant query.

    A held-out document takes all its queries with it, under any id. That may leave other documents
    with none, and those count towards the share.
    """
    asked, count = sorted(train.relevant_documents & ids), len(ids) - round(share * len(ids))
    if count > len(asked):
        raise DsiError(
            f"{1 - len(asked) / len(ids):.1%} of the documents have no training query already; "
            "give a larger share"
        )
    texts_of, documents_of = collections.defaultdict(set), collections.defaultdict(set)
    for query, name in train.pairs(ids):
        texts_of[name].add(text := plain(query.text))
        documents_of[text].add(name)

    generator, seen = random.Random(seed), set(asked)
    candidates = sorted(seen.difference(generator.sample(asked, count)))
    generator.shuffle(candidates)
    while len(seen) > count:
        for text in list(texts_of[candidates.pop()]):
            for name in documents_of.pop(text):
                texts_of[name].remove(text)
                if not texts_of[name]:
                    seen.remove(name)
    if not seen:
        raise DsiError("no training query would be left; give a smaller share")
    queries = {query.id: query for query in train.queries if plain(query.text) in documents_of}
    judgements = [j for j in _judgements(train) if j.query_id in queries and j.document_id in seen]
    return Split.join(queries.values(), judgements, seen)


def _judgements(split: Split) -> list[Judgement]:
    return [
        Judgement(query.id, *pair)
        for query in split.queries
        for pair in (split.grades[query.id] | split.lesser.get(query.id, {})).items()
    ]


def _queries(splits: dict[str, Split]) -> list[Query]:
    queries = list(dict.fromkeys(query for split in splits.values() for query in split.queries))
    if len(dict(queries)) < len(queries):
        raise DsiError("two splits have different queries under one id; give each an id of its own")
    return queries


if __name__ == "__main__":
    run(app)
