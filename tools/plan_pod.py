"""Does a model fit a TPU slice? python -m tools.plan_pod --model xxl --pod xxl_v5e"""

import importlib.util
import logging
import os
import tempfile
from typing import Annotated

import jax
from typer import Exit, Option

from dsi_t5x import bindings, console, recipes
from dsi_t5x.app.cli import options, printing
from dsi_t5x.command_line import new_app, run
from dsi_t5x.docids.trie import Trie
from dsi_t5x.errors import DsiError
from dsi_t5x.models import base
from dsi_t5x.models.choice import create_model, model_class
from dsi_t5x.pretrained import pretrained_tokenizer
from dsi_t5x.settings import Settings
from tools.common.made_up_docids import made_up_docids
from tools.common.t5x_job import Model, Recipe, Short, T5xJob

_GIB = 2**30
_NQ320K = 228_000

app = new_app()


@app.command()
def plan_pod(
    pod: options.Pod,
    model: Model = None,
    data_dir: Annotated[
        str | None, Option(metavar="DIR", help="A prepared folder, for its docids.")
    ] = None,
    documents: Annotated[
        int, Option(min=1, help="With no data folder: the size of a made-up corpus.")
    ] = _NQ320K,
    atomic: Annotated[bool, Option("--atomic", help="Give that corpus atomic docids.")] = False,
    recipe: Recipe = recipes.PAPER,
    gin: options.Gin = None,
    short: Short = False,
) -> None:
    """Compile the steps that launch_tpu would run with these options, and say whether they fit."""
    # The compiler would otherwise look for a TPU, and ask the cloud's metadata server about it.
    os.environ.update(
        TPU_SKIP_MDS_QUERY="1",
        TPU_WORKER_HOSTNAMES="localhost",
        TPU_WORKER_ID="0",
        ALLOW_MULTIPLE_LIBTPU_LOAD="1",
    )
    jax.config.update("jax_platforms", "cpu")
    logging.getLogger("absl").setLevel(logging.ERROR)  # T5X warns of each weight that it factors.
    if importlib.util.find_spec("t5x") is None:
        raise DsiError(
            "this needs T5X, which is not on PyPI; in a checkout, run: pip install -c "
            "constraints.txt '.[t5x]' && pip install --no-deps -r requirements-t5x.txt"
        )
    import dsi_t5x.mixture.libraries  # noqa: F401  (quiets TensorFlow before T5X imports it)
    from dsi_t5x.t5x_bridge import planning

    if not (model or data_dir):
        raise DsiError("there is no model to plan for; give --model or --data-dir")
    with tempfile.TemporaryDirectory(prefix="dsi-") as unused, bindings.set_aside():
        job = T5xJob(
            model=model,
            recipe=recipe,
            pod=pod,
            data_dir=data_dir or "",
            model_dir=unused,
            bindings=(*[f"Clustering.c={documents}"] * atomic, *(gin or ())),
            short=short,
        ).completed()
        tpu = job.slice()
        os.environ["TPU_ACCELERATOR_TYPE"] = tpu.name
        made_up = None if data_dir else _made_up(job.resolve()[0], documents)
        planned = planning.configured_model(*job.configuration("train"), made_up)
        depth = console.counted(planned.trie.depth, "token")
        console.note(f"Compiling for {tpu.name} ({tpu.topology}), with docids of up to {depth}.")
        steps = list(planning.plan(planned, planning.SlicePartitioner(tpu)))

    rows, fits = [("step", "batch", "GiB a chip", "of", "TFLOP", "fits")], True
    for step in steps:
        gib, tflop = step.bytes_per_chip / _GIB, step.flops * tpu.cores / 1e12
        verdict = "yes" if not step.refusal and gib <= tpu.gib_per_chip else "no"
        used, work = ("", "") if step.refusal else (f"{gib:.2f}", f"{tflop:.2f}")
        rows.append((step.name, str(step.batch_size), used, str(tpu.gib_per_chip), work, verdict))
        fits &= verdict == "yes"
        if step.refusal:
            console.note(f"{step.name}: {step.refusal}")
    printing.print_table(rows, "<>>>><")
    raise Exit(0 if fits else 1)


def _made_up(settings: Settings, documents: int) -> tuple[base.Model, Trie]:
    """Returns the model, and docids like those that clustering would give so many documents."""
    if model_class(settings).docid_kind or settings.docids.default != "semantic":
        raise DsiError("this recipe makes its docids from a corpus; give --data-dir")
    trie = Trie.build(made_up_docids(documents, settings.clustering))
    return create_model(settings, pretrained_tokenizer(settings)), trie


if __name__ == "__main__":
    run(app)
