"""Makes a TREC run of what t5x.infer wrote: python -m tools.make_run INFER_DIR --run OUT"""

import json
from typing import Annotated

from typer import Argument, Option

from dsi_t5x import console
from dsi_t5x.command_line import new_app, run
from dsi_t5x.errors import DsiError

app = new_app()


@app.command()
def make_run(
    infer_dir: Annotated[str, Argument(help="The INFER_DIR of t5x.infer.")],
    out: Annotated[str, Option("--run", metavar="OUT", help="The run file to write.")],
    tag: Annotated[str, Option(metavar="WORD", help="The run's name, in its last column.")] = "dsi",
) -> None:
    """Write the rankings of a finished inference as a TREC run."""
    from dsi_t5x.evaluation.summary import as_run
    from dsi_t5x.evaluation.trec import format_run
    from dsi_t5x.store import remote

    marks = remote.glob(remote.join(infer_dir, "*_queries-*.jsonl-*-of-?????.COMPLETED"))
    files = [mark.removesuffix(".COMPLETED") for mark in marks]
    if not files or len(files) != int(files[0][-5:]):
        raise DsiError(f"{infer_dir} holds no finished inference; run t5x.infer to its end")
    lines = (json.loads(line) for file in files for line in remote.read_text(file).splitlines())
    rankings = {line["query_id"]: [(h["id"], h["score"]) for h in line["hits"]] for line in lines}
    remote.write_text(out, "".join(format_run(as_run(rankings), tag)))
    console.note(
        f"Wrote the hits of {console.counted(len(rankings), 'query', 'queries')} to {out}."
    )


if __name__ == "__main__":
    run(app)
