"""Tasks that are written with SeqIO alone, in a mixture with ours."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
import seqio
import tensorflow as tf

from dsi_t5x import DsiError
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.mixture import streams
from dsi_t5x.mixture.batches import batches
from dsi_t5x.mixture.task_data import TaskData
from examples import last_sentences
from tests.dummies import build_t5

MIXTURE = ["import examples.last_sentences", "MIXTURE = 'with_last_sentences'"]


def data_for(folder, mixture):
    data = TaskData.of(StoredIndex.open(str(folder)))
    return TaskData(data.stored, data.model.changed("tasks", mixture=mixture))


def test_it_joins_at_its_rate_with_the_tokens_that_ours_have(trained):
    batch = next(batches(data_for(trained, "with_last_sentences"), 700, seed=0))
    assert np.bincount(batch["task"]).tolist() == pytest.approx([400, 100, 200], abs=2)
    # A topic is one sentence, so these are the indexing task's examples without their titles.
    ends = lambda task: {
        (tuple(inputs[inputs > 0][-5:]), tuple(targets))
        for inputs, targets, own in zip(
            batch["encoder_input_tokens"],
            batch["decoder_target_tokens"],
            batch["task"],
            strict=True,
        )
        if own == task
    }
    assert ends(2) == ends(0)
    assert len(ends(2)) == 12


def test_it_resumes_with_the_examples_of_an_unbroken_run(trained, monkeypatch):
    monkeypatch.setattr(streams, "_ROUND", 500)
    data = data_for(trained, "with_last_sentences")
    whole = list(itertools.islice(batches(data, 512, 0), 10))
    assert not np.array_equal(*(whole[i]["decoder_target_tokens"] for i in (0, 9)))
    np.testing.assert_equal(next(batches(data, 512, 0, 9)), whole[9])


@pytest.mark.parametrize(("target", "side"), [("7 7 7", "targets"), ("0 1", "inputs")])
def test_a_target_that_is_no_docid_is_refused(trained, target, side):
    """The second is a docid, but in the tokens of a text."""
    rows = {"inputs": ["which"], "targets": [target]}
    source = lambda split, shuffle_files, seed=None: tf.data.Dataset.from_tensor_slices(rows)
    features = last_sentences.FEATURES | {"targets": last_sentences.FEATURES[side]}
    name, steps = f"wrong_{side}", [seqio.preprocessors.tokenize]
    seqio.TaskRegistry.add(name, seqio.FunctionDataSource(source, ["train"]), features, steps)
    with pytest.raises(DsiError, match=f"the task {name} has a target that is no docid"):
        next(batches(data_for(trained, name), 4, seed=0))


def test_one_machine_learns_it_and_refuses_rates_that_it_would_not_read(beir, tmp_path):
    index = build_t5(beir, tmp_path / "index", MIXTURE, docids="naive", steps=80)
    assert index.info()["settings"]["tasks"]["mixture"] == "with_last_sentences"
    assert index.info()["training"]["indexing_accuracy"] == 1
    for bindings, message in (
        ([*MIXTURE, "Tasks.indexing_rate = 2"], "does nothing with the mixture with_last"),
        (["MIXTURE = 'nowhere'"], "there is no mixture 'nowhere'; import its module"),
    ):
        with pytest.raises(DsiError, match=message):
            build_t5(beir, tmp_path / "other", bindings, docids="naive")


def test_a_program_that_stops_reading_ends(trained):
    script = f"""
from tests.mixture.test_users_tasks import batches, data_for
kept = batches(data_for({str(trained)!r}, "with_last_sentences"), 8, seed=0)
print(len(next(kept)["task"]))
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=300
    )
    assert (done.returncode, done.stdout, "Traceback" in done.stderr) == (0, "8\n", False)
