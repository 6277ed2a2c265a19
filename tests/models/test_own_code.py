import dataclasses
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from dsi_t5x import DsiError, Index, own_code
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.store.manifest import read_manifest
from tests import dummies
from tests.dummies import TOPICS, build_t5
from tools import sweep

CHECKOUT = Path(__file__).parents[2]
FOCAL, BAG = (CHECKOUT / "examples" / name for name in ("focal_loss.py", "bag_of_words.py"))


@pytest.fixture(autouse=True)
def forget(monkeypatch):
    """Calling it is like starting a new process, in which no file has been named."""
    monkeypatch.setattr(own_code, "_named", {})
    return own_code._named.clear


def test_the_example_loss_is_what_trains_and_only_training_needs_it(beir, tmp_path, forget):
    gin = [f"Loss.function = '{FOCAL}:focal'", "Loss.arguments = {'gamma': 1e9}"]
    build_t5(beir, tmp_path, gin, docids="naive", steps=2)
    assert {
        loss for _, loss in StoredIndex.open(str(tmp_path)).files.read_curves()["train/loss"]
    } == {0}
    assert str(CHECKOUT) not in (tmp_path / "manifest.json").read_text()
    forget()
    assert len(Index.load(tmp_path).search(TOPICS["comet"])) == 10
    with pytest.raises(DsiError, match=r"focal_loss\.py, which is run only if you name it"):
        Index.load(tmp_path).train(steps=1)


def test_the_example_scheme_gives_docids_and_a_codebook(beir, tmp_path, forget):
    scheme = f"{CHECKOUT}/examples/hashed_docids.py:hashed"
    gin = f"Clustering.encoder = '{dummies.folder()}'"
    build_t5(beir, tmp_path, gin, docids=scheme, prepare_only=True)
    forget()
    table = StoredIndex.open(str(tmp_path)).table
    assert all(re.match(r"0/\d+ 1/\d+ 2/\d+", table.docid(row)) for row in table.live)
    assert table.codebook[table.tokens[:, 0]].any(axis=1).all()


def test_the_example_model_learns_grows_and_opens_only_when_named(dsi, beir, tmp_path, forget):
    index = build_t5(beir, tmp_path, f"Architecture.name = '{BAG}:Bag'", docids="naive", steps=60)
    index.add({"tea": "Leaves are steeped in a pot."}, steps=60)
    texts = TOPICS | {"tea": "Leaves are steeped in a pot."}
    assert [hits[0].id for hits in index.search_many(texts.values())] == list(texts)
    forget()
    status, _, notes = dsi("search", tmp_path, TOPICS["comet"])
    assert status
    assert "give its path as --code" in notes
    assert "comet" in dsi("search", tmp_path, TOPICS["comet"], "-k", 1, "--code", BAG)[1]


def test_a_strangers_folder_runs_nothing(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(folder := shutil.copytree(trained, tmp_path / "index"))
    (folder / "theirs.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    manifest = read_manifest(folder)
    for file in ("theirs.py", folder / "theirs.py"):
        for section, name in (("architecture", "name"), ("loss", "function")):
            settings = manifest.settings.changed(section, **{name: f"{file}:Theirs"})
            edited = dataclasses.replace(manifest, settings=settings)
            (folder / "manifest.json").write_text(edited.to_json())
            with pytest.raises(DsiError, match="run only if you name it"):
                Index.load(folder).train(steps=1)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("binding", "message"),
    [
        ("Loss.function = 'absent.py:focal'", "absent.py is no file"),
        (f"Loss.function = '{FOCAL}:local'", "defines no function or class 'local'"),
        (f"Loss.function = '{FOCAL}:Model'", "defines no function or class 'Model'"),
        (f"Loss.function = '{FOCAL}:focal'\nLoss.arguments = {{'beta': 1}}", "beta"),
        (f"Architecture.name = '{FOCAL}:focal'", "is no model"),
    ],
    ids=["file", "name", "imported", "argument", "class"],
)
def test_a_wrong_reference_is_named(beir, tmp_path, binding, message):
    with pytest.raises(DsiError, match=message):
        build_t5(beir, tmp_path, binding, docids="naive", steps=1)


def test_the_tutorials_commands(dsi, beir, tmp_path, monkeypatch):
    """The shell lists them, and they run here, on a tiny model for two steps."""
    page = (CHECKOUT / "docs" / "tutorial.md").read_text()
    assert len(page.splitlines()) < 40
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    listing = 'dsi() { printf "%s\\t" "$@"; echo; }\npython() { dsi "$@"; }\nCORPUS=$1\n'
    monkeypatch.chdir(tmp_path)

    def listed(number):
        lines = subprocess.check_output(["bash", "-ec", listing + script, "-", beir], text=True)
        return re.sub(r"--steps\t\d+", "--steps\t2", lines.splitlines()[number]).split("\t")[:-1]

    tiny = ["--model=tiny", *(f"--gin={own}" for own in dummies.t5_bindings())]
    status, table, notes = dsi(*listed(0)[2:], *tiny, app=sweep.app)
    assert (status, table.count("2/2")) == (0, 4), notes
    assert len(re.findall(r" [01]\.\d{3} +[01]\.\d{3}$", table, re.MULTILINE)) == 3
    assert notes.count("Prepared") == 2
    status, table, notes = dsi(*listed(1))
    assert (status, len(re.findall(r"\(2 seeds\) \| [\d.]+ ± ", table))) == (0, 4), notes


def test_a_loss_of_your_own_has_the_dropout_of_the_usual_one(beir, tmp_path):
    """With gamma at 0 the example is the usual loss times a constant, which Adafactor ignores."""
    plain = [f"Loss.function = '{FOCAL}:focal'", "Loss.arguments = {'gamma': 0}"]
    losses = []
    for name, gin in {"usual": [], "own": plain}.items():
        build_t5(
            beir, tmp_path / name, ["T5Config.dropout_rate = 0.5", *gin], docids="naive", steps=3
        )
        [(_, loss)] = StoredIndex.open(str(tmp_path / name)).files.read_curves()["train/loss"]
        losses.append(loss)
    assert losses[1] == pytest.approx(2 * losses[0], rel=1e-3)  # A docid has two tokens.
