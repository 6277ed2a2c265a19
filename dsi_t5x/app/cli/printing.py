"""Results as plain text, on standard output."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dsi_t5x import console
from dsi_t5x.console import print_table

Result = Mapping[str, Any]


def show(result: Result, print_plainly: Callable[[Result], None], as_json: bool) -> None:
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        print_plainly(result)


def print_generated(docids: Sequence[Result]) -> None:
    rows = [(d["docid"], f"{d['score']:.2f}", " ".join(d["ids"])) for d in docids]
    print_table([("generated docid", "log-probability", "held by"), *rows], "<><")


def print_explanation(result: Result) -> None:
    if "generated" in result:
        print_generated(result["generated"])
        print()
    rows: list[tuple[str, ...]] = [
        ("#", "id", "level", "docid", "score", "gain", "prefix's rank", "of", "beam's last")
    ]
    named = result["document"]
    paths = [(str(rank), hit) for rank, hit in enumerate(result["hits"], start=1)]
    if named and named not in result["hits"]:
        paths.append(("-", named))
    for rank, path in paths:
        before = 0.0
        for number, level in enumerate(path["levels"], start=1):
            score, cutoff = level["score"], f"{level['cutoff']:.2f}"
            scores = f"{score:.2f}", f"{score - before:+.2f}"
            label = (rank, path["id"]) if number == 1 else ("", "")
            place = str(level["rank"]), str(level["candidates"]), cutoff
            rows.append((*label, str(number), level["docid"], *scores, *place))
            before = score
    print_table(rows, "><><>>>>>")
    print("# ranks documents. Each level ranks the prefixes of docids that the search weighed.")
    if named:
        last, beam = named["levels"][-1], f"the beam of {result['beam']}"
        fate = f"stayed in {beam}, and ranked {named['rank']} among documents"
        if named["lost_at"]:
            fate = (
                f"fell out of {beam} at level {named['lost_at']}: its prefix ranked {last['rank']} "
                f"of {last['candidates']} there, {last['cutoff'] - last['score']:.2f} short"
            )
        print(console.printable(f"{named['id']!r} (docid {named['docid']}) {fate}."))


def print_changes(changes: Mapping[str, Sequence[str]], dry_run: bool) -> None:
    verbs = {
        "added": ("Added", "Would add"),
        "replaced": ("Replaced", "Would replace"),
        "removed": ("Removed", "Would remove"),
        "unchanged": ("Left unchanged", "Would leave unchanged"),
    }
    for kind, ids in changes.items():
        if ids:
            count = console.counted(len(ids), "document")
            in_full = dry_run and kind == "removed"
            names = ", ".join(map(repr, ids)) if in_full else console.first_few(ids)
            print(console.printable(f"{verbs[kind][dry_run]} {count}: {names}"))


def print_scores(result: Mapping[str, Any]) -> None:
    """Scores in percent. Seen and unseen get rows of their own when there are both."""
    from dsi_t5x.evaluation.measures import by_system, labels_in

    labels = labels_in(result)
    rows: list[tuple[str, ...]] = [("", "Queries", *labels.values())]
    for name, scores in by_system(result).items():
        parts = {name: scores}
        if scores["seen"]["queries"] and scores["unseen"]["queries"]:
            parts |= {"  seen": scores["seen"], "  unseen": scores["unseen"]}
        for label, part in parts.items():
            values = (f"{100 * part[measure]:.1f}" for measure in labels)
            rows.append((label, f"{part['queries']:,}", *values))
    print_table(rows, "<>" + ">" * len(labels))
    if not result["seen"]["queries"]:
        print("All are unseen: none asks for a document that had a training query.")
    elif not result["unseen"]["queries"]:
        print("All are seen: each asks for a document that had a training query.")
    if "invalid_docids" in result:
        print(f"Invalid docids: {result['invalid_docids']:.1%} of those generated.")


def print_info(facts: Mapping[str, Any]) -> None:
    from dsi_t5x.docids.levels import HEADINGS, Level

    rows = [
        ("Recipe", facts["recipe"]),
        ("Model", facts["settings"]["pretrained"]["weights"] or "random weights"),
        ("Documents", f"{facts['documents']:,}, {facts['seen_documents']:,} with a training query"),
        ("Training queries", f"{facts['training_queries']:,}"),
        ("Docids", f"{facts['docids']}, up to {console.counted(facts['longest_docid'], 'token')}"),
        ("Docid table", facts["docid_table"]),
    ]
    if facts["passages"] > facts["documents"]:
        rows.insert(3, ("Passages", f"{facts['passages']:,}"))
    if (training := facts["training"]) and not training["batch_size"] + training["steps"]:
        rows.append(("Trained", "no, it searches with its first weights"))
    elif training:
        steps = console.counted(training["steps"], "step")
        rows.append(("Trained", f"{steps} of {training['batch_size']}"))
        rows += [(f"Dev {name.title()}", f"{value:.1%}") for name, value in training["dev"].items()]
        if training["failure"]:
            rows.append(("Stopped early", training["failure"]))
        if training["kept_warm_start"]:
            rows.append(("Weights", "those from before the last training, which did harm"))
        if training["indexing_accuracy"] is not None:
            rows.append(("Indexing accuracy", f"{training['indexing_accuracy']:.1%}"))
    else:
        rows.append(("Trained", "no, only prepared"))
    print_table(rows, "<<")
    print()
    print_table([HEADINGS, *(Level(**level).cells() for level in facts["levels"])], ">" * 7)
