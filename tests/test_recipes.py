import fractions

import gin
import pytest

from dsi_t5x import DsiError
from dsi_t5x.app.indexing.inputs import choose_recipe
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.methods.terms.settings import Terms
from dsi_t5x.methods.word_sets.words import Sets
from dsi_t5x.nn import hub
from dsi_t5x.recipes import as_gin, read
from dsi_t5x.sections import DECLARED
from dsi_t5x.settings import Settings
from tests import dummies
from tests.dummies import resolve


def test_the_paper_recipe():
    settings = resolve("paper", None, [])
    assert settings.pretrained.weights == "google-t5/t5-small"
    assert (settings.tasks.indexing_rate, settings.tasks.retrieval_rate) == (32, 1)
    assert settings.decoding.beam_size == 10
    assert settings == resolve("paper", "small", [])


def test_the_recorded_gin_config_gives_the_same_settings():
    settings = resolve(
        "paper", "tiny", ["Tasks.query_prompt = 'it\\'s %a @b\\n'", "Clustering.c=7"]
    )
    assert settings.clustering.c == 7
    assert resolve("paper", None, [as_gin(settings, DECLARED)]) == settings


def test_bindings_do_not_leak_between_calls_or_into_the_callers_config():
    gin.parse_config("CALLERS_MACRO = 5")
    resolve("paper", "tiny", ["Training.epochs = 3"])
    assert resolve("paper", "tiny", []).training.epochs != 3
    assert gin.query_parameter("%CALLERS_MACRO") == 5
    gin.clear_config()


@pytest.mark.parametrize(
    ("binding", "message"),
    [
        ("Clustering.k = 1", "Clustering.k cannot be 1: .* greater than or equal to 2"),
        ("Tasks.representation = 'bag'", "cannot be 'bag': .*'direct', 'set' or 'inverted'"),
        ("Tasks.representation = set", "a string needs quotation marks"),
        ("learning_rate=0.5", "would do nothing here"),
        ("Run.steps = 5", "would do nothing here"),
        ("foo/Tasks.query_length=8", "foo/Tasks.query_length would do nothing"),
        ("Training.batch_size = 1000000000", "batch_size cannot be 1000000000"),
        ("Clustering.depth = 3", "doesn't have a parameter named 'depth'"),
        ("Nothing.k = 3", "No configurable matching 'Nothing'"),
        ("Clustering.k = (", "is not valid"),
    ],
)
def test_a_bad_binding_is_refused_in_one_line(binding, message):
    with pytest.raises(DsiError, match=message) as error:
        resolve("paper", "tiny", [binding])
    assert "\n" not in str(error.value)


def test_an_unknown_recipe_is_refused():
    with pytest.raises(DsiError, match=r"no recipe 'best'; choose from .*paper"):
        resolve("best", None, [])


def test_a_model_of_another_family_is_refused(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    with pytest.raises(DsiError, match="of type 'gpt2'; choose one of type 't5'"):
        resolve("paper", tmp_path, [])


def test_reading_gin_downloads_nothing_and_is_quiet_outside_the_clone(
    monkeypatch, tmp_path, caplog
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(hub, "_find", None)
    assert read("qg", "small", []).bindings["network"]["mlp_dim"] == 2_048
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


@pytest.mark.parametrize(
    ("options", "recipe"),
    [
        ({}, "pag"),
        ({"model": "minilm", "gin": ["Clustering.c = 9"]}, "pag"),
        ({"prepare_only": True}, "paper"),
        ({"prepare_only": True, "existing": "terms"}, "terms"),
        ({"model": "base"}, "paper"),
        ({"embeddings": "vectors.npy"}, "paper"),
        ({"docids": "atomic"}, "paper"),
        ({"docids": "atomic", "existing": "qg"}, "qg"),
    ],
)
def test_the_recipe_of_a_build_that_names_none(options, recipe):
    assert choose_recipe(options, options.get("existing")) == recipe


def test_a_macro_that_a_binding_uses_is_no_mistake():
    bindings = ["RATE = 0.5", "Training.learning_rate = %RATE", "Clustering:\n  c = 7"]
    settings = resolve("paper", "tiny", bindings)
    assert (settings.training.learning_rate, settings.clustering.c) == (0.5, 7)


def test_the_papers_own_sizes():
    ripor = resolve("ripor_base", "base", [])
    assert (ripor.architecture.name, ripor.docids.default) == (None, "rq")
    assert (ripor.codes.fitted_positions, ripor.codes.size) == (32, 256)
    tsgen = resolve("tsgen_base", "base", [])
    assert tsgen[Terms].length == tsgen[Sets].size == 12


def test_a_recipe_brings_its_docids_unless_others_are_asked_for(tmp_path):
    (path := tmp_path / "queries.jsonl").write_text('{"_id": "0", "queries": ["what erupts"]}')
    texts = ["lava lava lava ash ash etna", "tide tide tide moon moon sea"]

    def docids(name, **options):
        dummies.build_t5(
            texts, tmp_path / name, generated_queries=path, prepare_only=True, **options
        )
        stored = StoredIndex.open(str(tmp_path / name))
        return stored.manifest.recipe, stored.manifest.docids, stored.trie.depth

    assert docids("own", recipe="keywords") == ("keywords", "keywords", 3)
    assert docids("own") == ("keywords", "keywords", 3)  # The folder is up to date.
    assert docids("asked", recipe="keywords", docids="semantic") == ("keywords", "semantic", 1)
    assert docids("bound", gin="Docids.default = 'naive'") == ("paper", "naive", 1)
    with pytest.raises(DsiError, match="keyword is neither a kind of docid nor a file"):
        docids("mistyped", gin="Docids.default = 'keyword'")


def test_the_callers_references_and_objects_outlast_a_read():
    def double(value=1):
        return 2 * value

    with gin.config.interactive_mode():
        twice = gin.external_configurable(double, module="callers")
    gin.parse_config(["inner/double.value = 5", "double.value = @inner/double()"])
    gin.bind_parameter("other/double.value", fractions.Fraction(1, 3))
    resolve("paper", "tiny", [])
    with gin.config_scope("other"):
        assert twice() == fractions.Fraction(2, 3)
    assert twice() == 20
    gin.clear_config()


def test_t5xs_macros_set_the_loss_terms_and_the_dropout():
    macros = ["Z_LOSS = 0.5", "LABEL_SMOOTHING = 0.2", "DROPOUT_RATE = 0.3"]
    for recipe in ("paper", None):  # With none, as for dsi train.
        settings = Settings.of(read(recipe, "tiny" if recipe else None, macros).bindings)
        loss, network = settings.loss, settings.network
        assert (loss.z_loss, loss.label_smoothing, network.dropout_rate) == (0.5, 0.2, 0.3)


@pytest.mark.parametrize(
    ("recipe", "binding"),
    [
        ("terms", "Z_LOSS = 0.5"),
        ("paper", "OPTIMIZER = @optimizers.adamw()"),
        ("paper", "MODEL = None"),
        ("paper", "Optimizer.momentum = 0.5"),
        ("paper", "Terms.length = 2"),
        ("paper", "Clustering.c = 5"),
    ],
)
def test_a_build_refuses_what_it_would_not_apply(tmp_path, recipe, binding):
    docids = {"docids": "naive"} if recipe == "paper" else {}
    with pytest.raises(DsiError, match="the gin binding"):
        dummies.build_t5(["text"], tmp_path, [binding], recipe=recipe, **docids)
