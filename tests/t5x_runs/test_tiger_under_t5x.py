"""Muon, and batches of several widths, on two hosts that share a model."""

import numpy as np
import pytest

from dsi_t5x import Index
from dsi_t5x.app.evaluation.run_files import read_run
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.t5x_bridge.model_folder import logged_metrics
from tests.dummies import write_letter
from tools.cache_tasks import cache_tasks
from tools.common import t5x_checkpoints as convert

pytestmark = pytest.mark.t5x


def test_tiger_trains_resumes_and_ranks_as_its_index_does(t5x, tmp_path):
    histories, docids = write_letter(tmp_path)
    Index.build(
        histories,
        data := tmp_path / "data",
        recipe="tiger",
        docids=docids,
        model="tiny",
        prepare_only=True,
    )
    cache_tasks(str(data))
    bindings = [
        "TRAIN_STEPS=120",
        "Tasks.query_length=4",
        "Tasks.length_buckets=2",
        "Tasks.document_length=4",
        "Tasks.document_prompt=''",
    ]
    run = t5x(data, tmp_path / "model", bindings, recipe="tiger")
    run.bindings = [
        *bindings,
        "PERIOD=60",
        "USE_CACHED_TASKS=True",
        "Pod.model_parallel_submesh=(2,1)",
    ]
    run.kill_after(60, *run.start_on_two_hosts("train"))
    t5x.finish(*run.start_on_two_hosts("train"))
    assert logged_metrics(str(run.model_dir), "queries")[120]["hits@1"] == 1

    run.bindings = bindings
    t5x.finish(run.start("eval"))
    convert.to_index(
        str(run.model_dir), StoredIndex.open(str(data)), str(tmp_path / "index"), overwrite=False
    )
    Index.load(tmp_path / "index").evaluate(histories, run=tmp_path / "ours.run")
    theirs, ours = (
        {query: [name for name, _ in hits[:3]] for query, hits in read_run(path).items()}
        for path in (run.model_dir / "eval-test" / "dsi.run", tmp_path / "ours.run")
    )
    np.testing.assert_equal(theirs, ours)
