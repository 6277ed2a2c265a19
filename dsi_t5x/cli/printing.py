"""Results as plain text, on standard output."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dsi_t5x import console
from dsi_t5x.corpus.records import Changes

if TYPE_CHECKING:
    from dsi_t5x.index import Hit

_SNIPPET = 64
_SYSTEMS = {"bm25": "BM25", "dual_encoder": "Dual encoder"}
_MEASURES = ("Hits@1", "Hits@10", "MRR@10", "nDCG@10", "Recall@10")


def print_hits(hits: Sequence["Hit"]) -> None:
    rows = [("#", "score", "id", "docid", "text")]
    for rank, hit in enumerate(hits, start=1):
        text = " ".join((f"{hit.title}: {hit.text}" if hit.title else hit.text).split())
        snippet = text if len(text) <= _SNIPPET else text[: _SNIPPET - 3] + "..."
        rows.append((str(rank), f"{hit.score:.2f}", hit.id, hit.docid, snippet))
    print_table(rows, ">><<<")


def print_changes(changes: Changes) -> None:
    for verb, ids in zip(("Added", "Replaced", "Left unchanged"), changes, strict=True):
        if ids:
            print(
                console.printable(
                    f"{verb} {console.counted(len(ids), 'document')}: {console.first_few(ids)}"
                )
            )


def print_scores(result: Mapping[str, Any]) -> None:
    """Scores in percent. Seen and unseen get rows of their own when there are both."""
    systems = {f"DSI ({result['recipe']})": result}
    systems |= {_SYSTEMS[name]: scores for name, scores in result.get("baselines", {}).items()}
    rows: list[tuple[str, ...]] = [("", "Queries", *_MEASURES)]
    for name, scores in systems.items():
        parts = {name: scores}
        if scores["seen"]["queries"] and scores["unseen"]["queries"]:
            parts |= {"  seen": scores["seen"], "  unseen": scores["unseen"]}
        for label, part in parts.items():
            values = (f"{100 * part[measure.lower()]:.1f}" for measure in _MEASURES)
            rows.append((label, f"{part['queries']:,}", *values))
    print_table(rows, "<>>>>>>")
    if not result["seen"]["queries"]:
        print("All are unseen: none asks for a document that had a training query.")
    elif not result["unseen"]["queries"]:
        print("All are seen: each asks for a document that had a training query.")
    if "invalid_docids" in result:
        print(f"Invalid docids: {result['invalid_docids']:.1%} of those generated.")


def print_info(facts: Mapping[str, Any]) -> None:
    rows = [
        ("Recipe", facts["recipe"]),
        ("Model", facts["settings"]["pretrained"]["weights"] or "random weights"),
        ("Documents", f"{facts['documents']:,}, {facts['seen_documents']:,} with a training query"),
        ("Training queries", f"{facts['training_queries']:,}"),
        ("Docids", f"{facts['docids']}, up to {console.counted(facts['longest_docid'], 'token')}"),
        ("Docid table", facts["docid_table"]),
    ]
    if training := facts["training"]:
        rows += [
            (
                "Trained",
                f"{console.counted(training['steps'], 'step')} of {training['batch_size']}",
            ),
            *((f"Dev {name.title()}", f"{value:.1%}") for name, value in training["dev"].items()),
        ]
        if training["kept_warm_start"]:
            rows.append(("Weights", "the warm start's, which scored better than the trained ones"))
        if training["indexing_accuracy"] is not None:
            rows.append(("Indexing accuracy", f"{training['indexing_accuracy']:.1%}"))
    else:
        rows.append(("Trained", "no, only prepared"))
    print_table(rows, "<<")


def print_table(rows: Sequence[Sequence[str]], alignments: str) -> None:
    cells = [[console.printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        columns = zip(row, alignments, widths, strict=True)
        print("  ".join(f"{cell:{align}{width}}" for cell, align, width in columns).rstrip())
