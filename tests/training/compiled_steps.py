"""What each recipe's steps do on eight simulated devices, read from the compiled programs.

`python -m tests.training.compiled_steps [RECIPE ...]` prints it as JSON.
"""

import dataclasses
import functools
import json
import re
import sys

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from dsi_t5x import Document, recipes
from dsi_t5x.app.training.step import TrainStep
from dsi_t5x.docids.trie import Trie
from dsi_t5x.methods.word_sets.postings import WordSets
from dsi_t5x.methods.word_sets.set_scores import set_scores
from dsi_t5x.mixture.task_data import feature_lengths
from dsi_t5x.models.base import shapes
from dsi_t5x.models.choice import applied, create_model
from dsi_t5x.models.decoding import decode
from dsi_t5x.models.growth import NewCorpus
from dsi_t5x.models.passages import TokenizedCorpus
from dsi_t5x.nn.devices import top_k
from dsi_t5x.pretrained import pretrained_tensors, pretrained_tokenizer
from dsi_t5x.settings import Clustering, Optimizer, Settings, Tasks
from dsi_t5x.t5x_bridge.slices import batch_shapes
from dsi_t5x.training.optimizers import optimizer_for
from tests import dummies
from tools.common.made_up_docids import made_up_docids

DEVICES = 8
BATCH = 17 * DEVICES
"""No other axis is a multiple of this, so an array that holds the whole batch can be told."""
_MEASURED = {}
_COLLECTIVE = re.compile(
    r" = (.+?) (all-reduce|all-gather|all-to-all|reduce-scatter|collective-permute)(?:-start)?\("
)
_CALLED = re.compile(r"(?:body|condition|calls|to_apply|\w+_computations?)=(\{.*?\}|%[\w.-]+)")


def collectives(program):
    """Each one's kind, shapes, and runs in a step: `None` if that depends on the data."""
    found = re.findall(r"^(ENTRY )?(%[\w.-]+) [^\n]*\{\n(.*?)^\}", program, re.M | re.S)
    bodies = {name: body for _, name, body in found}

    def within(name, runs):
        for line in bodies[name].splitlines():
            if match := _COLLECTIVE.search(line):
                sizes = [json.loads(own) for own in re.findall(r"\[[\d,]*\]", match[1])]
                yield {"kind": match[2], "shapes": sizes, "runs": runs}
            trips = re.search(r'"known_trip_count":\{"n":"(\d+)"', line)
            inner = runs if " while(" not in line else runs and trips and runs * int(trips[1])
            for called in re.findall(r"%[\w.-]+", " ".join(_CALLED.findall(line))):
                yield from within(called, inner)

    return list(within(next(name for is_entry, name, _ in found if is_entry), 1))


def small_settings(recipe):
    if "Encoder.bert" in applied(Settings.of(recipes.read(recipe, None, ()).bindings), ""):
        bindings = ["Codes.size = 4", "Codes.grid_positions = 16", "Encoder.max_length = 64"]
        return dummies.resolve(recipe, dummies.folder(), bindings)
    return dummies.resolve(recipe, "tiny", dummies.t5_bindings())


def small_model(recipe):
    """The recipe's model with a tiny network, and docids of its kind."""
    settings = small_settings(recipe)
    model = create_model(settings, pretrained_tokenizer(settings))
    if not model.docid_kind:
        return model, Trie.build(made_up_docids(60, Clustering(k=4, c=4, balanced=True)))
    documents = [Document(name, text) for name, text in dummies.TOPICS.items()]
    passages = model.passages(TokenizedCorpus.of(documents, model.tokenizer))
    new = NewCorpus(
        passages=passages,
        pairs=list,
        pretrained=functools.partial(pretrained_tensors, model),
        embed=lambda embedder: embedder.embed_tokens(passages.tokens, True),
        chosen_table=None,
        seed=0,
    )
    return model, model.begin(new)[0].trie


def on_mesh(function, **options):
    """Jitted for all the devices, and traced under their mesh as both runners' steps are."""

    def traced(*arguments):
        with jax.sharding.use_abstract_mesh(split().mesh.abstract_mesh):
            return function(*arguments)

    return jax.jit(traced, **options)


def split():
    return NamedSharding(Mesh(jax.devices(), ("data",)), PartitionSpec("data"))


def of_recipe(recipe):
    """Recipes that differ only in their data, schedule and beam are compiled once."""
    settings = small_settings(recipe)
    names = "clustering", "decoding", "docids", "generation", "pretrained", "training"
    usual = {name: getattr(Settings(), name) for name in names}
    usual["tasks"] = Tasks(indexing_method=settings.tasks.indexing_method)
    if (kind := dataclasses.replace(settings, **usual)) not in _MEASURED:
        _MEASURED[kind] = of_model(*small_model(recipe))
    return _MEASURED[kind]


def of_model(model, trie):
    params = jax.tree.map(lambda own: np.zeros(own.shape, own.dtype), shapes(model, trie))
    batch = batch_shapes(feature_lengths(model, trie.depth), BATCH)
    batch = jax.device_put({n: np.zeros(own.shape, own.dtype) for n, own in batch.items()}, split())
    step = TrainStep(model, params, trie, seed=0)
    step._compiled = step._compiled._step.lower  # So a call lowers the step, and does not run it.
    state = jax.eval_shape(step.initial_state)
    search = on_mesh(functools.partial(decode, model, 16), out_shardings=split())
    programs = {
        "training": step(state, batch, 0, 0.0),
        "decoding": search.lower(params, trie, batch),
    }
    found = {name: collectives(own.compile().as_text()) for name, own in programs.items()}
    return found | {"depth": trie.depth, "model": model.settings.architecture.name}


def beside_one_device(function, *arguments):
    """The largest difference from one device's results, and the share of its arithmetic."""
    programs = (
        jax.jit(function),
        on_mesh(function, out_shardings=split().update(spec=PartitionSpec())),
    )
    one, all_ = (own.lower(*arguments).compile() for own in programs)
    errors = jax.tree.map(
        lambda a, b: np.abs(np.subtract(a, b)).max(), one(*arguments), all_(*arguments)
    )
    work = all_.cost_analysis()["flops"] / one.cost_analysis()["flops"]
    return {"error": float(max(jax.tree.leaves(errors))), "work": work}


def of_muon():
    """Of the two stacks, neither divides among the devices."""
    muon = optimizer_for(dummies.t5_model(optimizer=Optimizer(name="muon")))
    sizes, rng = [(64, 64)] * 15 + [(64, 128)] * 6, np.random.default_rng(0)
    tensors = {str(n): {"kernel": rng.random(own, np.float32) - 0.5} for n, own in enumerate(sizes)}
    return beside_one_device(lambda own: muon.update(own, muon.init(own), own)[0], tensors)


def of_word_sets():
    sets, rng = WordSets.of(small_model("terms")[1].extras), np.random.default_rng(0)
    places = rng.integers(len(sets.words), size=(BATCH, 5))

    def best(sets, places, weights):
        sums, pull_back = jax.vjp(lambda own: set_scores(12, sets, places, own), weights)
        return top_k(sums.sum(axis=-1), 3), pull_back(sums)

    return beside_one_device(best, sets, places, rng.random(places.shape, np.float32))


if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", DEVICES)
    steps = {recipe: of_recipe(recipe) for recipe in sys.argv[1:] or recipes.names("recipes")}
    print(json.dumps({"recipes": steps, "muon": of_muon(), "word_sets": of_word_sets()}))
