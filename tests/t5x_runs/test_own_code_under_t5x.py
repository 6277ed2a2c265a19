import pytest

from dsi_t5x import Index
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.mixture.batches import batches
from dsi_t5x.models.losses import objective
from dsi_t5x.pretrained import weights_for_run
from dsi_t5x.t5x_bridge.model_folder import logged_metrics
from tests.mixture.test_teachers import run_on
from tests.t5x_runs.conftest import CHECKOUT

pytestmark = pytest.mark.t5x


def test_a_users_model_loss_and_docids_train_and_evaluate(t5x, beir, tmp_path):
    import tensorflow as tf
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    data, model, examples = tmp_path / "data", tmp_path / "model", CHECKOUT / "examples"
    gin = [f"Architecture.name='{examples}/bag_of_words.py:Bag'"]
    gin += [f"Loss.function='{examples}/focal_loss.py:focal'", "Loss.arguments={'gamma': 9}"]
    docids = f"{examples}/hashed_docids.py:hashed"
    Index.build(beir, data, model="tiny", docids=docids, gin=gin[:1], prepare_only=True)
    run = t5x(data, model, ["TRAIN_STEPS=1", "PERIOD=1", *gin])
    t5x.finish(run.start("train"))
    t5x.finish(run.start("eval"))

    ours = run_on(stored := StoredIndex.open(str(data)), "paper", "tiny", gin)
    params, batch = weights_for_run(ours.model, stored, seed=0), next(batches(ours, 16, seed=0))
    [event] = EventAccumulator(str(model / "train")).Reload().Tensors("loss")
    loss = float(objective(ours.model, params, stored.trie, batch, None)[0])
    assert tf.make_ndarray(event.tensor_proto) == pytest.approx(loss, rel=1e-3)
    assert logged_metrics(str(model / "eval-test"), "queries")[1]["hits@10"] > 0
