"""A T5X run applies each setting or refuses it, and records only what it applied."""

import json

import pytest

from dsi_t5x import DsiError, recipes
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.mixture.run_settings import run_settings
from dsi_t5x.sections import Scope
from dsi_t5x.settings import Settings
from dsi_t5x.store.run_record import RunRecord
from dsi_t5x.t5x_bridge.applied import applied_settings, require_match, require_reached
from tests.dummies import build_t5, t5_bindings


@pytest.fixture(scope="module")
def data(shared_folder, beir):
    build = lambda out: build_t5(beir, out, "Codes.size = 4", docids="rq", prepare_only=True)
    return StoredIndex.open(str(shared_folder("rq-data", build)))


def run(data, recipe, *bindings):
    files = [recipes.gin_file("runs", "defaults")]
    with recipes.configured(recipe, "tiny", [*t5_bindings(), *bindings], files):
        settings = run_settings(recipes.bound_values(), data)
        require_reached(recipe, ())
        return settings, applied_settings(recipe, settings, data.manifest.docids, Scope.RUN)


def test_the_record_has_the_datas_settings_and_nothing_of_the_one_machine_loop(data, tmp_path):
    settings, applied = run(data, "paper", "Tasks.indexing_rate = 8")
    more = {"seed": 0, "batch_size": 1, "docid_fingerprint": "", "tokenizer": ""}
    RunRecord(recipe="paper", settings=settings, **more).write(str(tmp_path), applied)
    recorded = json.loads((tmp_path / "dsi-run.json").read_text())["settings"]
    assert (recorded["codes"]["size"], recorded["tasks"]["indexing_rate"]) == (4, 8)
    assert recorded["training"] == recorded["pag"] == {}
    assert RunRecord.read(str(tmp_path)).settings.codes.size == 4


@pytest.mark.parametrize("recipe", recipes.names("recipes"))
def test_a_run_matches_its_own_record_and_no_other_shape(data, tmp_path, recipe):
    with recipes.configured(recipe, None, [], [recipes.gin_file("runs", "defaults")]):
        settings = Settings.of(recipes.bound_values())
        applied = applied_settings(recipe, settings, "rq", Scope.RUN)
    same = {"docid_fingerprint": data.table.fingerprint, "tokenizer": data.tokenizer.digest}
    record = RunRecord(recipe=recipe, settings=settings, seed=0, batch_size=1, **same)
    record.write(str(tmp_path), applied)
    require_match(record := RunRecord.read(str(tmp_path)), "model", data, settings)
    with pytest.raises(DsiError, match=r"was trained with Tasks\.document_length"):
        require_match(record, "model", data, settings.changed("tasks", document_length=3))


@pytest.mark.parametrize(
    ("recipe", "binding", "message"),
    [
        ("paper", "Clustering.c = 10", "was prepared with Clustering.c = 100"),
        ("paper", "Codes.size = 32", "was prepared with Codes.size = 4"),
        ("paper", "Training.learning_rate = 0.5", "set LEARNING_RATE"),
        ("paper", "Training.batch_size = 4", "set BATCH_SIZE"),
        ("paper", "Ranking.beam_weight = 2", "does nothing with the recipe paper"),
        ("paper", "BATCHSIZE = 4", "BATCHSIZE would do nothing"),
        ("qg", "", "holds no generated queries"),
    ],
)
def test_a_binding_that_the_run_would_not_apply_is_refused(data, recipe, binding, message):
    with pytest.raises(DsiError, match=message):
        run(data, recipe, binding)


def test_a_recipes_own_settings_for_one_machine_are_no_mistake():
    with recipes.configured("pag", None, [], [recipes.gin_file("runs", "defaults")]):
        settings = Settings.of(recipes.bound_values())
        assert "Training.max_steps" not in applied_settings("pag", settings, "rq", Scope.RUN)
