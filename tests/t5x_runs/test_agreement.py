"""T5X and the one-machine loop are two runners of one job."""

import json
import shutil

import flax
import jax
import numpy as np
import pytest

from dsi_t5x import DsiError, Index
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.app.training.step import TrainStep
from dsi_t5x.mixture.batches import batches
from dsi_t5x.mixture.rates import tasks_of
from dsi_t5x.mixture.task_data import TaskData, using
from dsi_t5x.models.choice import create_model
from dsi_t5x.pretrained import weights_for_run
from dsi_t5x.store.t5x_checkpoint import read_tensors
from dsi_t5x.t5x_bridge.model_folder import logged_metrics
from tests.dummies import resolve
from tools import cache_tasks, convert_checkpoint

pytestmark = pytest.mark.t5x


@pytest.mark.parametrize("kind", ["semantic", "naive", "atomic", "table"])
def test_t5x_eval_and_dsi_eval_agree(t5x, dsi, beir, documents, tmp_path, kind):
    gin, options = [], {"docids": kind}
    if kind == "semantic":
        gin += ["Clustering.k=2", "Clustering.c=3"]
        options["embeddings"] = np.random.default_rng(0).normal(size=(len(documents), 3))
    if kind == "table":
        options["docids"] = tmp_path / "titles.tsv"
        options["docids"].write_text("".join(f"{d.id}\t{d.title}\n" for d in documents))
    folder = tmp_path / "index"
    Index.build(beir, folder, model="tiny", gin=gin, prepare_only=True, **options)
    gin += ["Decoding.constrained=False"] * (kind == "table")
    index = Index.build(beir, folder, model="tiny", gin=gin, steps=40, **options)
    assert dsi("to-t5x", folder, "--out", tmp_path / "model", app=convert_checkpoint.app)[0] == 0
    t5x.finish(t5x(folder, tmp_path / "model", gin).start("eval"))

    results = tmp_path / "model" / "eval-test"
    theirs, ours = logged_metrics(str(results), "queries")[0], index.evaluate(beir)
    for part in ("seen", "unseen"):
        ours |= {f"{part}/{name}": value for name, value in ours.pop(part).items()}
    assert theirs | {"recipe": "paper"} == pytest.approx(ours)
    accuracy = logged_metrics(str(results), "documents")[0]["indexing_accuracy"]
    assert accuracy == index.info()["training"]["indexing_accuracy"]

    lines = (results / "inference_eval" / "dsi_queries-000000.jsonl").read_text().splitlines()
    rankings = [[name for name, _ in json.loads(line)["prediction"] if name] for line in lines]
    texts = [query.text for query in StoredIndex.open(str(folder)).split("test").queries]
    assert rankings == [[hit.id for hit in hits] for hits in index.search_many(texts)]


def test_an_index_continues_under_t5x_with_the_same_loss_and_update(t5x, dsi, trained, tmp_path):
    import tensorflow as tf
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    start = dsi("to-t5x", trained, "--out", tmp_path / "start", app=convert_checkpoint.app)[
        1
    ].strip()
    run = t5x(
        trained, tmp_path / "model", [f"Pretrained.weights={start!r}", "TRAIN_STEPS=1", "PERIOD=1"]
    )
    process = run.start("train")

    data = StoredIndex.open(str(trained))
    settings, params = data.manifest.settings, data.read_weights()
    step = TrainStep(TaskData.of(data).model, params, data.trie, seed=0)
    batch = next(batches(TaskData.of(data), 16, seed=0))
    state, loss = step(step.initial_state(), batch, 0, settings.training.learning_rate / 10)

    t5x.finish(process)
    events = EventAccumulator(str(tmp_path / "model" / "train")).Reload()
    [event], [waiting] = events.Tensors("loss"), events.Tensors("timing/share_waiting_for_input")
    assert 0 < tf.make_ndarray(waiting.tensor_proto) < 1
    assert tf.make_ndarray(event.tensor_proto) == pytest.approx(float(loss), rel=1e-4)
    updated = read_tensors(str(tmp_path / "model" / "checkpoint_1"))
    name = "encoder/layers_0/mlp/wo/kernel"
    np.testing.assert_allclose(
        updated[name], state.params["encoder"]["layers_0"]["mlp"]["wo"]["kernel"], atol=1e-5
    )


def test_one_cache_serves_every_setting_and_only_its_own_data(dsi, prepared, beir, tmp_path):
    folder = shutil.copytree(prepared, tmp_path / "data")
    # Workers that are processes of their own, as on Dataflow, know only what the job sends them.
    option = "--pipeline-option=--direct_running_mode=multi_processing"
    assert dsi(folder, option, app=cache_tasks.app)[0] == 0
    assert "up to date" in dsi(folder, app=cache_tasks.app)[2]

    def examples(bindings, cache_dir):
        settings = resolve("paper", "tiny", bindings)
        stored = StoredIndex.open(str(folder))
        data = TaskData(stored, create_model(settings, stored.tokenizer), cache_dir)
        with using(data):
            datasets = [
                task.get_dataset(data.lengths, use_cached=bool(cache_dir), seed=0)
                for task in tasks_of(settings.tasks)
            ]
        pair = lambda e: (e["inputs"].tolist(), e["targets"].tolist())
        return [sorted(map(pair, dataset.as_numpy_iterator())) for dataset in datasets]

    cache_dir = str(folder / "cache")
    for bindings in ([], ["Tasks.representation='set'", "Tasks.indexing_method='targets2inputs'"]):
        cached = examples(bindings, cache_dir)
        assert cached == examples(bindings, None)
        assert sorted(map(len, cached)) == [0, 2, 12, 12]

    copy = shutil.copytree(cache_dir, tmp_path / "copy")
    Index.build(["Other.", ""], folder, model="tiny", prepare_only=True, overwrite=True)
    assert not list((folder / "cache").iterdir()), "it held the tokens of the old text"
    shutil.copytree(copy, cache_dir, dirs_exist_ok=True)
    with pytest.raises(
        DsiError, match="differs from the data in: documents, training queries, docids"
    ):
        examples([], cache_dir)
    assert dsi(folder, app=cache_tasks.app)[0] == 1
    assert dsi(folder, "--overwrite", app=cache_tasks.app)[0] == 0
    assert examples([], cache_dir) == examples([], None)
    (folder / "cache" / "dsi_indexing" / "COMPLETED").unlink()
    with pytest.raises(DsiError, match="missing or unfinished"):
        examples([], cache_dir)


@pytest.mark.parametrize(
    ("legacy", "tied"), [(True, False), (False, True)], ids=["public", "orbax"]
)
def test_a_checkpoint_of_the_stock_network_gives_its_logits(t5x, prepared, tmp_path, legacy, tied):
    from t5x import adafactor, checkpoints, partitioning, train_state
    from t5x.examples.t5 import network

    sizes = {"vocab_size": 32_128, "emb_dim": 64, "num_heads": 4, "head_dim": 16, "mlp_dim": 128}
    sizes |= {"num_encoder_layers": 2, "num_decoder_layers": 2, "logits_via_embedding": tied}
    sizes["mlp_activations"] = ("relu",) if tied else ("gelu", "linear")
    stock = network.Transformer(network.T5Config(**sizes))
    inputs, targets = (
        np.array([[5, 900, 31_000, 1], [7, 1, 0, 0]]),
        np.array([[0, 4, 9], [0, 8, 6]]),
    )
    arguments = inputs, targets, np.ones_like(targets)
    variables = jax.jit(lambda: stock.init(jax.random.key(0), *arguments, enable_dropout=False))()
    expected = stock.apply({"params": variables["params"]}, *arguments, enable_dropout=False)

    partitioner = partitioning.PjitPartitioner(1)
    state = train_state.FlaxOptimTrainState.create(
        adafactor.Adafactor(), flax.core.freeze(variables)
    )
    state = state.replace_step(jax.numpy.array(1_000_000))
    (folder := tmp_path / "stock").mkdir()
    if legacy:
        checkpoints.Checkpointer(state, partitioner, str(folder)).save(state)
        assert (
            folder / "checkpoint_1000000" / "target.token_embedder.embedding" / ".zarray"
        ).exists()
    else:
        manager = checkpoints.OrbaxCheckpointManagerInterface(str(folder), state, partitioner)
        manager.save(state)
        manager.close()

    bindings = [f"T5Config.{name}={value!r}" for name, value in sizes.items()]
    bindings.append(f"Pretrained.weights={str(folder / 'checkpoint_1000000')!r}")
    bindings.append("Tasks.indexing_method='bidirectional'")  # Which keeps the logits of text.
    frozen = ["TRAIN_STEPS=1", "PERIOD=1", "Training.learning_rate=1e-12"]
    t5x.finish(t5x(prepared, tmp_path / "model", bindings + frozen).start("train"))

    data = StoredIndex.open(str(prepared))
    for weights in ([], [f"Pretrained.weights={str(tmp_path / 'model' / 'checkpoint_1')!r}"]):
        settings = resolve("paper", "tiny", [*bindings, *weights])
        ours = create_model(settings, data.tokenizer)
        params = {"params": weights_for_run(ours, data, seed=0)}
        logits = jax.jit(ours.network(data.trie).apply)(params, inputs, targets)
        np.testing.assert_allclose(logits[..., :32_128], expected, atol=1e-4)


def test_the_keywords_recipe_trains_under_t5x_on_its_own_docids(
    t5x, dsi, beir, documents, tmp_path
):
    data, model, generated = tmp_path / "data", tmp_path / "model", tmp_path / "generated.jsonl"
    generated.write_text("\n".join(json.dumps({"_id": d.id, "query": d.title}) for d in documents))
    options = {"recipe": "keywords", "model": "tiny", "generated_queries": generated}
    Index.build(beir, data, prepare_only=True, **options)
    t5x.finish(t5x(data, model, ["TRAIN_STEPS=20", "PERIOD=20"], recipe="keywords").start("train"))
    arguments = "to-index", model, "--data-dir", data, "--out", tmp_path / "index"
    assert dsi(*arguments, app=convert_checkpoint.app)[0] == 0
    index = Index.load(tmp_path / "index")
    assert (index.info()["recipe"], index.info()["docids"]) == ("keywords", "keywords")
    theirs = logged_metrics(str(model), "queries")[20]
    assert theirs["mrr@10"] == pytest.approx(index.evaluate(beir, "dev")["mrr@10"])
