"""Stored indexes of retired recipes. `test_released_formats.py` checks their hits."""

import shutil

import pytest

from dsi_t5x import DsiError, Index
from tests.dummies import build_pag
from tests.stored.make import STORED

RETIRED = ["2/fast", "2/ripor", "3/ripor", "3/pag-decoder"]


def copy_of(name, tmp_path):
    return Index.load(shutil.copytree(STORED / f"version-{name}", tmp_path / "index"))


@pytest.mark.parametrize("name", RETIRED)
def test_it_removes_but_neither_adds_nor_trains_until_it_is_rebuilt(name, tmp_path):
    index = copy_of(name, tmp_path)
    index.remove("comet")
    assert len(Index.load(tmp_path / "index").search("lava", 20)) == 11
    for change in (lambda: index.add(["Steep the leaves."]), lambda: index.train(steps=1)):
        with pytest.raises(DsiError, match=r"retired .* rebuild it with: dsi index .* --out NEW"):
            change()
    assert build_pag(tmp_path / "index", tmp_path / "new").search("lava")[0].id == "volcano"


def test_a_removal_from_ripors_memory_gives_the_scores_that_its_release_gave(tmp_path):
    (index := copy_of("3/ripor", tmp_path)).remove("comet")
    hits = {hit.id: hit.score for hit in index.search("dust and gas tail", 3)}
    assert hits == pytest.approx({"volcano": 21.256, "bread": 18.181, "coffee": 6.199}, abs=0.01)


@pytest.mark.parametrize(
    ("recipe", "binding", "message"),
    [
        ("fast", "", "use --recipe pag"),
        ("ripor", "", "use --recipe pag"),
        ("pag_base", "", "use --recipe pag, or ripor_base"),
        ("pag", "Architecture.name = 'fast'", "use --recipe pag"),
        ("pag", "Architecture.name = 'ripor'", "use --recipe pag"),
        ("pag", "T5Config.num_decoder_layers = 1", "does nothing with the recipe pag"),
        ("pag", "Ripor.dim = 16", "does nothing with the recipe pag"),
    ],
)
def test_no_new_one_is_made(tmp_path, recipe, binding, message):
    with pytest.raises(DsiError, match=message):
        build_pag(["text"], tmp_path, [binding], recipe)
