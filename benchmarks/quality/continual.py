"""Forgetting, as a corpus is added in parts: python -m benchmarks.quality.continual CORPUS"""

import random
import statistics
import tempfile
from typing import Annotated, Any

from typer import Option

from benchmarks.quality.documents import Corpus, read
from dsi_t5x import Index
from dsi_t5x.app.cli import options
from dsi_t5x.command_line import new_app, run

app = new_app()


@app.command()
def continual(
    corpus: Corpus,
    recipe: options.Recipe = "paper",
    docids: options.Docids = None,
    parts: Annotated[int, Option(min=2)] = 5,
    steps: Annotated[int | None, Option(help="For each part. By default, the recipe's.")] = None,
    gin: options.Gin = None,
) -> None:
    """Index a random part, add the others with their training queries, and score each after each.

    As in DSI++, a part's forgetting is its best earlier Hits@1 less its last.
    """
    (documents, questions), asked = read(corpus, "test"), read(corpus, "train")[1]
    random.Random(0).shuffle(documents)
    tests, history = list[list[tuple[str, str]]](), list[list[float]]()
    with tempfile.TemporaryDirectory() as out:
        for number in range(parts):
            ids = {document.id for document in documents[number::parts]}
            tests.append([pair for pair in questions if pair[1] in ids])
            own = {str(row): pair for row, pair in enumerate(asked) if pair[1] in ids}
            given: Any = {"steps": steps, "queries": {row: text for row, (text, _) in own.items()}}
            given["qrels"] = [(row, name) for row, (_, name) in own.items()]
            if number:
                Index.load(out).add(documents[number::parts], **given)
            else:
                Index.build(
                    documents[::parts], out, recipe=recipe, docids=docids, gin=gin or (), **given
                )
            history.append([_hits(Index.load(out), test) for test in tests])
            print(f"After part {number + 1}:", *(f"{h:.1f}" for h in history[-1]), flush=True)
    lost = (max(row[n] for row in history[n:-1]) - history[-1][n] for n in range(parts - 1))
    print(f"Mean {statistics.fmean(history[-1]):.1f}, forgetting {statistics.fmean(lost):.1f}")


def _hits(index: Index, questions: list[tuple[str, str]]) -> float:
    found = zip(index.search_many((text for text, _ in questions), 1), questions, strict=True)
    return 100 * statistics.fmean(hit.id == name for [hit], (_, name) in found)


if __name__ == "__main__":
    run(app)
