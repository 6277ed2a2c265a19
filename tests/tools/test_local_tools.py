import json
import shlex
import shutil

import numpy as np
import pytest
import safetensors.numpy

from dsi_t5x import DsiError, Index
from dsi_t5x.nn import hub
from dsi_t5x.nn.tokenizer import Tokenizer
from tests import dummies
from tools import build_docids, convert_checkpoint, convert_model, generate_queries, sweep


def test_a_sweep_runs_on_one_machine_and_does_nothing_twice(dsi, beir, tmp_path):
    gin = [*dummies.t5_bindings(), f"Clustering.encoder = '{dummies.folder()}'"]
    command = "run", "mine", "--source", beir, "--root", tmp_path, "--experiment", "docids"
    command += "--model=tiny", "--steps=1", *(f"--gin={binding}" for binding in gin)
    status, table, notes = dsi(*command, app=sweep.app)
    assert status == 0, notes
    files = list(tmp_path.glob("mine/runs/*/seed-0/scores.json"))
    assert len(files) == table.count("1/1") == 3
    assert all(f"{100 * json.loads(file.read_text())['hits@10']:.1f}" in table for file in files)
    _, again, notes = dsi(*command, app=sweep.app)
    assert again == table
    assert "Training" not in notes


def test_a_local_score_belongs_to_the_weights_and_judgements_that_are_there(dsi, beir, tmp_path):
    source = shutil.copytree(beir, tmp_path / "source")
    options = "mine", "--source", source, "--root", tmp_path, "--docids=naive", "--model=tiny"
    options += tuple(f"--gin={binding}" for binding in dummies.t5_bindings())
    call = lambda output, *more: dsi(output, *options, *more, app=sweep.app)

    def delete_as_advised(*more):
        status, _, notes = call("run", *more)
        assert (status, "--overwrite" in notes) == (1, False)
        shutil.rmtree(notes.partition("or delete ")[2].strip())

    def score_afresh(*more):
        assert "0/1" in call("table")[1]
        assert "1/1" in call("run", *more)[1]
        [folder] = tmp_path.glob("mine/runs/*/seed-0")
        scores = Index.load(folder / "index").evaluate(source, run=tmp_path / "fresh.run")
        assert json.loads((folder / "scores.json").read_text())["queries"] == scores["queries"]
        assert (folder / "test.run").read_text() == (tmp_path / "fresh.run").read_text()
        return folder

    shutil.rmtree(score_afresh("--steps=0") / "index")
    score_afresh("--steps=1")
    (source / "qrels/test.tsv").write_text("query-id\tcorpus-id\tscore\nq1\tbicycle\t1\n")
    delete_as_advised("--steps=1")
    score_afresh("--steps=1")
    delete_as_advised("--steps=0")


@pytest.mark.parametrize(
    ("tool", "options", "message"),
    [
        (build_docids, "--docids=naive --gin=Clustering.c=10", "Clustering.c does nothing"),
        (build_docids, "--docids=naive --gin=Tasks.query_length=9", "Tasks.query_length does not"),
        (build_docids, "--docids=naive --gin=Docids.default='rq'", "Docids.default does nothing"),
        (generate_queries, "--gin=Training.epochs=3", "Training.epochs does nothing"),
        (generate_queries, "--model=a --gin=Generation.model='b'", "both --model and"),
    ],
)
def test_a_binding_that_a_tool_would_not_apply_is_refused(
    dsi, beir, tmp_path, tool, options, message
):
    status, _, notes = dsi(beir, "--out", tmp_path / "out", *options.split(), app=tool.app)
    assert (status, list(tmp_path.iterdir())) == (1, [])
    assert message in notes


@pytest.mark.parametrize("name", ["Clustering.c", "Training.epochs"])
def test_a_checkpoint_records_no_binding_that_was_not_applied(dsi, data, tmp_path, name):
    options = "--model=tiny", f"--gin={name}=3", "--out", tmp_path / "out"
    status, _, notes = dsi("to-t5x", data, *options, app=convert_checkpoint.app)
    assert status == 1
    assert name in notes


def test_the_conversion_that_the_message_gives_works(dsi, tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    (old := tmp_path / "old model").mkdir()
    for name in ("config.json", "spiece.model"):
        shutil.copy(hub.model_file("google-t5/t5-small", name), old)
    tensors = safetensors.numpy.load_file(dummies.folder() / "model.safetensors")
    torch.save(
        {name: torch.tensor(own) for name, own in tensors.items()}, old / "pytorch_model.bin"
    )
    with pytest.raises(DsiError) as refusal:
        hub.read_weights(str(old))
    arguments = shlex.split(str(refusal.value).partition("python -m tools.convert_model")[2])
    status, _, notes = dsi(*arguments, app=convert_model.app)
    assert status == 0, notes
    for name, own in hub.read_weights("converted").items():
        np.testing.assert_allclose(own, tensors.pop(name), rtol=1e-6)
    ours, theirs = map(Tokenizer.from_pretrained, ("converted", "google-t5/t5-small"))
    texts = ["Where is the café?", "Version 1.2.3  of it"]
    assert not tensors
    assert list(ours.encode(texts)) == list(theirs.encode(texts))


def test_code_in_a_pickle_is_not_run(dsi, tmp_path):
    class Writes:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    pytest.importorskip("torch").save({"weight": Writes()}, tmp_path / "pytorch_model.bin")
    notes = dsi(tmp_path, "--out", tmp_path / "out", app=convert_model.app)[2]
    assert "holds more than tensors" in notes
    assert [path.name for path in tmp_path.iterdir()] == ["pytorch_model.bin"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model.safetensors": None}, "has no pytorch_model.bin or model.safetensors"),
        ({"model.safetensors": ""}, "model.safetensors is damaged"),
        ({"model.safetensors": None, "pytorch_model.bin": ""}, "pytorch_model.bin is damaged"),
        ({"config.json": None}, "has no config.json"),
        ({"config.json": ""}, "config.json is damaged"),
        ({"config.json": "{}"}, "config.json names no model_type"),
        ({"spiece.model": None}, "has no tokenizer.json, spiece.model or vocab.txt"),
        ({"spiece.model": "not a model"}, "cannot be read"),
        (
            {"a.index.json": '{"weight_map": {"a": "model.safetensors", "b": "b.safetensors"}}'},
            "lacks",
        ),
    ],
)
def test_a_model_that_is_not_whole_is_not_converted(dsi, tmp_path, changes, message):
    pytest.importorskip("transformers")
    (old := tmp_path / "old").mkdir()
    shutil.copy(dummies.folder() / "model.safetensors", old)
    for name in ("config.json", "spiece.model"):
        shutil.copyfile(hub.model_file("google-t5/t5-small", name), old / name)
    for name, text in changes.items():
        (old / name).unlink(missing_ok=True)
        if text is not None:
            (old / name).write_text(text)
    status, _, notes = dsi(old, "--out", tmp_path / "out", app=convert_model.app)
    assert (status, list(tmp_path.iterdir())) == (1, [old])
    assert message in notes.splitlines()[-1]
