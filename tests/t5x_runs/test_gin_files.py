"""Every combination of gin files parses under T5X, and builds its model's shapes."""

import sys

import gin
import jax
import pytest

from dsi_t5x import recipes
from dsi_t5x.settings import Pod, Settings

pytestmark = pytest.mark.t5x

# Millions of parameters. For T5 1.1 that is fewer than T5X's, as no logits of text are kept.
SIZES = {"tiny": 2, "small": 61, "base": 223, "large": 750, "xl": 2_784, "xxl": 11_004}
PROGRAMS = {"train": "train", "train_short": "train", "eval": "evaluate", "infer": "infer"}


@pytest.fixture
def parse(monkeypatch, prepared, tmp_path):
    """Parses files as `python -m t5x.PROGRAM` does, where T5X's function is in `__main__`."""
    from t5x import eval, infer, train

    for function in (train.train, eval.evaluate, infer.infer):
        monkeypatch.setattr(sys.modules["__main__"], function.__name__, function, raising=False)

    def parse(*files):
        gin.clear_config()
        folders = {"DATA_DIR": prepared, "MODEL_DIR": tmp_path, "INFER_DIR": tmp_path}
        bindings = [f"{name} = {str(path)!r}" for name, path in folders.items()]
        gin.parse_config_files_and_bindings([f"gin/{name}.gin" for name in files], bindings)

    yield parse
    gin.clear_config()


@pytest.mark.parametrize("model", SIZES)
def test_each_model_with_each_run_and_pod(parse, model):
    from t5x import utils

    from dsi_t5x.t5x_bridge import run

    pods = [f"pods/{name}" for name in recipes.names("pods") if name.startswith(f"{model}_")]
    assert len(pods) == {"tiny": 0, "base": 4, "xxl": 4}.get(model, 2)
    networks = set()
    for name, function in PROGRAMS.items():
        for pod in ([], *([pod] for pod in pods)):
            parse(f"models/{model}", "recipes/paper", *pod, f"runs/{name}")
            assert bool(recipes.bound(Pod).slice) == bool(pod)
            built = gin.query_parameter(f"{function}.model").scoped_configurable_fn()
            networks.add(built.module.config.dtype)
    assert networks == ({"float32", "bfloat16"} if pods else {"float32"})

    parse(f"models/{model}", "recipes/paper", "runs/train")
    built = gin.query_parameter("train.model").scoped_configurable_fn()
    state = utils.TrainStateInitializer(
        built.optimizer_def, built.get_initial_variables, {}, run.partitioner()
    ).global_train_state_shape
    assert round(sum(leaf.size for leaf in jax.tree.leaves(state.params)) / 1e6) == SIZES[model]


def test_the_papers_run_takes_only_its_own_data(parse):
    from dsi_t5x import DsiError
    from dsi_t5x.t5x_bridge import run

    parse("runs/paper_nq320k_base", "pods/base_v4")
    settings = Settings.of(recipes.bound_values())
    assert (settings.network.emb_dim, settings.decoding.constrained) == (768, False)
    with pytest.raises(DsiError, match="was not prepared from nq320k"):
        run.model()
