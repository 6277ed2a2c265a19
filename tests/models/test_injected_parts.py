"""The module, optimizer, loss terms and decoding function that gin gives a run on one machine."""

import textwrap
from pathlib import Path

import jax
import numpy as np
import pytest

from dsi_t5x import Index, own_code, recipes
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.models.losses import cross_entropy
from dsi_t5x.settings import Loss
from tests.dummies import build_t5

EXAMPLES = Path(__file__).parents[2] / "examples"
PARTS = """
    import gin

    from dsi_t5x.extending import DocidT5, beam_search

    class Undecided(DocidT5):
        def _project(self, hidden):
            return 0 * super()._project(hidden)

    def shifted(scorer, *, batch, num_beams, by):
        beams = beam_search(scorer, batch=batch, num_beams=num_beams)
        return beams._replace(scores=beams.scores + by)

    @gin.register
    def doubled(model, params, trie, batch, key):
        return 2 * model.loss(params, trie, batch, key)
"""


@pytest.fixture(autouse=True)
def forget(monkeypatch):
    monkeypatch.setattr(own_code, "_named", {})


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    (file := tmp_path_factory.mktemp("parts") / "my_parts.py").write_text(textwrap.dedent(PARTS))
    return file


@pytest.fixture(scope="module")
def plain(beir, tmp_path_factory):
    return trained_with(beir, tmp_path_factory.mktemp("plain"))


def trained_with(beir, folder, *bindings):
    build_t5(beir, folder, bindings, docids="atomic", steps=2)
    return folder


def loss_of(folder):
    return StoredIndex.open(str(folder)).files.read_curves()["train/loss"][-1][1]


def test_label_smoothing_and_z_loss_are_as_t5x_defines_them():
    logits, labels = np.random.default_rng(0).normal(size=(3, 5)), np.array([4, 0, 2])
    soft = np.where(np.eye(5)[labels], 0.7, 0.3 / 4)
    divergence = (soft * (np.log(soft) - jax.nn.log_softmax(logits))).sum(axis=1)
    expected = divergence + 0.1 * np.log(np.exp(logits).sum(axis=1)) ** 2
    found = cross_entropy(logits, labels, Loss(z_loss=0.1, label_smoothing=0.3))
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_a_label_that_is_no_output_cannot_look_learned():
    assert np.isnan(cross_entropy(np.zeros((2, 5)), np.array([-3, 5]), Loss())).all()


def test_a_module_takes_the_place_of_the_t5(beir, parts, tmp_path, documents):
    trained_with(beir, tmp_path, f"Architecture.module = '{parts}:Undecided'")
    assert loss_of(tmp_path) == pytest.approx(np.log(len(documents) + 1))  # And END.
    assert len({hit.score for hit in Index.load(tmp_path).search("lava")}) == 1


def test_a_decoding_function_takes_the_place_of_beam_search(beir, parts, plain, tmp_path):
    own = f"Decoding.function = '{parts}:shifted'", "Decoding.arguments = {'by': -7}"
    usual, shifted = (
        Index.load(f).search("lava") for f in (plain, trained_with(beir, tmp_path, *own))
    )
    assert [hit.score for hit in shifted] == pytest.approx([hit.score - 7 for hit in usual])


def test_an_optimizer_takes_the_place_of_adafactor(beir, plain, tmp_path):
    trained_with(beir, tmp_path, f"Optimizer.name = '{EXAMPLES}/lion.py:lion'")
    assert 0 < loss_of(tmp_path) != pytest.approx(loss_of(plain), rel=1e-3)


def test_a_gin_reference_feeds_the_same_point_as_a_file(beir, parts, plain, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(parts.parent)
    trained_with(beir, tmp_path, "import my_parts", "Loss.function = @my_parts.doubled")
    assert loss_of(tmp_path) == pytest.approx(2 * loss_of(plain), rel=1e-3)


def test_a_file_that_gin_has_imported_does_not_run_again(tmp_path, monkeypatch, capsys):
    """SeqIO refuses a task that is registered twice."""
    (file := tmp_path / "task_and_loss.py").write_text("print('Ran.')\ndef loss(): ...")
    monkeypatch.chdir(tmp_path)
    recipes.read("paper", "tiny", ["import task_and_loss", f"Loss.function = '{file}:loss'"])
    assert capsys.readouterr().out == "Ran.\n"
    assert own_code.find("task_and_loss.py:loss").__module__ == "task_and_loss"
