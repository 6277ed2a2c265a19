"""Does a model fit a TPU slice? python -m tools.plan_pod --model xxl --pod xxl_v5e"""

import functools
import importlib.util
import logging
import os
from typing import Annotated

from typer import Exit, Option

from dsi_t5x import console
from dsi_t5x.app.cli import options, printing
from dsi_t5x.command_line import new_app, run
from dsi_t5x.errors import DsiError
from tools.common.bindings import require_among

_GIB = 2**30
_NQ320K = 228_000
_OF_A_STEP = (
    *("BATCH_SIZE", "Pod", "Architecture", "Pretrained", "T5Config", "Tasks", "Decoding"),
    *("Ranking", "Loss", "Pag", "Terms", "Optimizer", "Z_LOSS", "LABEL_SMOOTHING", "DROPOUT_RATE"),
)

app = new_app()


@app.command()
def plan_pod(
    pod: options.Pod,
    model: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="A file in gin/models.  [default: the data folder's model]",
        ),
    ] = None,
    data_dir: Annotated[
        str | None, Option(metavar="DIR", help="A prepared folder, for its docids.")
    ] = None,
    documents: Annotated[
        int, Option(min=1, help="With no data folder: the size of a made-up corpus.")
    ] = _NQ320K,
    atomic: Annotated[bool, Option("--atomic", help="Give that corpus atomic docids.")] = False,
    recipe: Annotated[str, Option(metavar="NAME", help="The method.")] = "paper",
    gin: options.Gin = None,
) -> None:
    """Compile the training and decoding steps with the TPU compiler, and say whether they fit."""
    # The compiler would otherwise look for a TPU, and ask the cloud's metadata server about it.
    os.environ.update(
        JAX_PLATFORMS="cpu",
        TPU_SKIP_MDS_QUERY="1",
        TPU_WORKER_HOSTNAMES="localhost",
        TPU_WORKER_ID="0",
        ALLOW_MULTIPLE_LIBTPU_LOAD="1",
    )
    logging.getLogger("absl").setLevel(logging.ERROR)  # T5X warns of each weight that it factors.
    if importlib.util.find_spec("t5x") is None:
        raise DsiError(
            "this needs T5X, which is not on PyPI; in a checkout, run: pip install -c "
            "constraints.txt '.[t5x]' && pip install --no-deps -r requirements-t5x.txt"
        )
    import dsi_t5x.mixture.libraries  # noqa: F401  (quiets TensorFlow before T5X imports it)
    from dsi_t5x.t5x_bridge.planning import plan

    if importlib.util.find_spec("libtpu") is None:
        raise DsiError("this needs the TPU compiler; run: pip install -c constraints.txt '.[tpu]'")

    from t5x.adafactor import Adafactor

    from dsi_t5x.app.store.stored_index import StoredIndex
    from dsi_t5x.docids.trie import Trie
    from dsi_t5x.mixture.task_data import feature_lengths
    from dsi_t5x.models.choice import create_model, model_class
    from dsi_t5x.pretrained import pretrained_tokenizer
    from dsi_t5x.settings import Clustering
    from dsi_t5x.t5x_bridge.model import DsiModel
    from dsi_t5x.t5x_bridge.optimizer import factor_rules, of_the_recipe
    from tools.common.made_up_docids import made_up_docids
    from tools.common.t5x_job import T5xJob

    if not (model or data_dir):
        raise DsiError("there is no model to plan for; give --model or --data-dir")
    made_up = () if data_dir or atomic else ("Clustering.k", "Clustering.c", "Clustering.balanced")
    require_among(gin or (), (*_OF_A_STEP, *made_up), "the steps that are compiled")
    launch = T5xJob(
        model=model,
        recipe=recipe,
        pod=pod,
        data_dir=data_dir or "",
        model_dir="",
        bindings=tuple(gin or ()),
    )
    if data_dir:
        launch = launch.with_folders_model()
    (settings, job, _), tpu = launch.resolve(), launch.slice()
    os.environ["TPU_ACCELERATOR_TYPE"] = tpu.name
    if data_dir:
        stored = StoredIndex.open(data_dir)
        settings = launch.settings_on(stored)
        trie, tokenizer, documents = stored.trie, stored.tokenizer, stored.manifest.documents
    elif model_class(settings).docid_kind:
        raise DsiError("this recipe makes its docids from a corpus; give --data-dir")
    else:
        clustering = Clustering(c=documents) if atomic else settings.clustering
        trie = Trie.build(made_up_docids(documents, clustering))
        tokenizer = pretrained_tokenizer(settings)

    network = create_model(settings, tokenizer)
    adafactor = functools.partial(Adafactor, logical_factor_rules=factor_rules())
    planned = DsiModel(network, trie, of_the_recipe(network, adafactor))
    console.note(
        f"Compiling for {tpu.name} ({tpu.topology}): a batch of {job.batch_size}, and "
        f"{documents:,} docids of up to {console.counted(trie.depth, 'token')}."
    )
    rows, fits = [("step", "GiB a chip", "of", "TFLOP", "fits")], True
    for step in plan(planned, tpu, job.batch_size, feature_lengths(network, trie.depth)):
        gib = step.bytes_per_chip / _GIB
        verdict = "yes" if not step.refusal and gib <= tpu.gib_per_chip else "no"
        figures = ("", "") if step.refusal else (f"{gib:.2f}", f"{step.flops / 1e12:.2f}")
        rows.append((step.name, figures[0], str(tpu.gib_per_chip), figures[1], verdict))
        fits &= verdict == "yes"
        if step.refusal:
            console.note(f"{step.name}: {step.refusal}")
    printing.print_table(rows, "<>>><")
    raise Exit(0 if fits else 1)


if __name__ == "__main__":
    run(app)
