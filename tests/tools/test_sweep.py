"""The commands that tools.sweep prints, and its table."""

import json
import shlex
import shutil

import pytest

from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.store import remote
from tests import dummies
from tools import launch_tpu, prepare_benchmark, sweep
from tools.common import provenance


@pytest.fixture
def commands(dsi, bucket):
    """The arguments of each command that a sweep prints, by its module."""

    def call(*options, origin=("nq10k", "--tfds-dir=tfds")):
        status, out, notes = dsi("commands", *origin, "--root", bucket, *options, app=sweep.app)
        assert status == 0, notes
        found = {}
        for words in map(shlex.split, out.splitlines()[1:]):
            found.setdefault(words[2].partition(".")[2], []).append(words[3:])
        return found

    return call


def rows(dsi, *options):
    return [line.split() for line in dsi("table", *options, app=sweep.app)[1].splitlines()]


def after(flag, commands):
    return {words[words.index(flag) + 1] for words in commands}


def test_the_sweep_prints_its_steps_and_gathers_what_is_done(dsi, commands, bucket, tmp_path):
    for seed, hits in ((0, 0.3), (1, 0.4)):
        folder = f"{bucket}/nq10k/runs/base-naive-unconstrained/seed-{seed}/eval-test"
        logged = (5, 0.9), (10, 0.8), (5, hits)  # SeqIO appends, and the latest line counts.
        scores = "\n".join(json.dumps({"step": step, "hits@1": own}) for step, own in logged)
        remote.write_text(f"{folder}/inference_eval/dsi_queries-metrics.jsonl", scores)
    (table := tmp_path / "titles.tsv").write_text("a\t1\n")
    options = ["--seeds", 2, "--docid-table", table]

    left = commands(*options, "--experiment=docids", "--accept-counts")
    assert after("--docids", left["prepare_benchmark"]) == {
        "semantic",
        "naive",
        "atomic",
        str(table),
    }
    assert all("--accept-counts" in words for words in left["prepare_benchmark"])
    assert len(left["train"]) == 8  # With no data folder, no score is known to be up to date.

    found = [" ".join(row) for row in rows(dsi, "nq10k", "--root", bucket, *options)]
    assert "docids base-naive-unconstrained 2/2 35.0 ± 7.1 - - - - 28.1 48.0" in found
    assert "sizes xxl-semantic-unconstrained 0/2 - - - - - 48.5 72.1" in found

    table.write_text("a\t2\n")
    changed = commands(*options, "--experiment=docids")["prepare_benchmark"]
    assert len(after("--out", changed) - after("--out", left["prepare_benchmark"])) == 1


@pytest.fixture
def source(beir, tmp_path):
    return shutil.copytree(beir, tmp_path / "source")


@pytest.fixture(params=["mine", "beir_scifact"])
def own_sweep(request, dsi, source, tmp_path):
    options = request.param, "--source", source, "--root", tmp_path, "--docids=naive"
    options += "--model=tiny", "--accept-counts"
    return lambda output, *more: dsi(output, *options, *more, app=sweep.app)


def follow(dsi, script, hits, saved="once"):
    """Runs a script's own steps, and leaves the files that are read of T5X's."""
    for _, _, module, *words in map(shlex.split, script.splitlines()[1:]):
        if module == "tools.prepare_benchmark":
            assert dsi(*words, app=prepare_benchmark.app)[0] == 0
        elif module == "tools.common.provenance":
            status, _, notes = dsi(*words, app=provenance.app)
            if status:
                return notes
            folder = words[2]
        elif module == "t5x.train":
            remote.write_text(f"{folder}/checkpoint_5/_CHECKPOINT_METADATA", saved)
        elif module == "t5x.eval":
            file = f"{folder}/eval-test/inference_eval/dsi_queries-metrics.jsonl"
            remote.write_text(file, json.dumps({"step": 5, "hits@1": hits}))
    return None


def test_a_t5x_score_belongs_to_the_weights_and_judgements_that_are_there(
    dsi, own_sweep, source, tmp_path
):
    follow(dsi, own_sweep("commands")[1], 0.3)
    assert "30.0" in own_sweep("table")[1]
    assert "t5x." not in own_sweep("commands")[1]
    assert "differs in: --short;" in own_sweep("commands", "--short")[2]

    [saved] = tmp_path.rglob("_CHECKPOINT_METADATA")
    saved.write_text("again")
    assert "0/1" in own_sweep("table")[1]
    follow(dsi, own_sweep("commands")[1], 0.4, "again")
    assert "40.0" in own_sweep("table")[1]

    (source / "qrels/test.tsv").write_text("query-id\tcorpus-id\tscore\nq1\tbicycle\t1\n")
    status, _, notes = own_sweep("commands")
    assert (status, "in: evaluation queries;" in notes) == (1, True)
    shutil.rmtree(notes.partition("or delete ")[2].strip())
    assert "0/1" in own_sweep("table")[1]
    follow(dsi, own_sweep("commands")[1], 0.5, "again")
    assert "50.0" in own_sweep("table")[1]


def test_a_t5x_run_is_not_resumed_on_other_training_queries(dsi, own_sweep, source):
    follow(dsi, own_sweep("commands")[1], 0.3)
    (source / "qrels/train.tsv").write_text("query-id\tcorpus-id\tscore\nt1\tbicycle\t1\n")
    shutil.rmtree(own_sweep("commands")[2].partition("or delete ")[2].strip())
    assert "differs in: training queries;" in follow(dsi, own_sweep("commands")[1], 0.4)
    assert "0/1" in own_sweep("table")[1]


def test_a_recipes_schedule_reaches_the_sweeps_runs(dsi, commands):
    options = "--recipe=tiger", "--gin=TRAIN_STEPS=9", "--vary=Training.learning_rate=[0.5]"
    options += ("--model=small",)
    launch = commands(*options, "--tpu=v5e", "--zone=z")["launch_tpu"][0]
    launch.remove("--run")
    for command in (str(commands(*options)["train"]), dsi(*launch, app=launch_tpu.app)[1]):
        assert "runs/train_short.gin" in command
        assert "Training.learning_rate=0.5" in command


def test_every_pod_command_of_the_sweep_is_one_that_launch_accepts(dsi, commands):
    launches = commands("--tpu=v5e", "--zone=z")["launch_tpu"]
    assert len(launches) == len(after("--name", launches)) == 21
    for arguments in launches:
        assert " ".join(arguments).startswith("create install smoke train watch eval delete")
        arguments.remove("--run")
        assert dsi(*arguments, app=launch_tpu.app)[0] == 0


def test_a_binding_of_the_docids_reaches_the_step_that_makes_them(dsi, commands, beir):
    bindings = ["Clustering.c=3", f"Clustering.encoder='{dummies.folder()}'"]
    options = "--experiment=docids", "--model=tiny", *(f"--gin={b}" for b in bindings)
    printed = commands(*options, origin=("mine", "--source", beir))
    semantic, *others = printed["prepare_benchmark"]
    assert "Clustering" not in str(others)
    assert dsi(*semantic, app=prepare_benchmark.app)[0] == 0
    [folder] = after("--out", [semantic])
    assert StoredIndex.open(folder).trie.depth > 1  # With c = 100, a dozen documents are one leaf.
    assert f"--gin.DATA_DIR={folder!r}" in printed["train"][0]


@pytest.mark.parametrize(
    ("binding", "folders", "runs"),
    [("Clustering.c=10", 1, 1), ("Tasks.query_length = 48", 0, 3), ("TRAIN_STEPS=9", 0, 3)],
)
def test_runs_that_differ_share_no_folder_and_no_slice(commands, binding, folders, runs):
    options = "--experiment=docids", "--tpu=v6e", "--zone=z"
    usual, other = (commands(*options, *more)["launch_tpu"] for more in ([], ["--gin", binding]))
    new = lambda flag: len(after(flag, other) - after(flag, usual))
    assert (new("--data-dir"), new("--model-dir"), new("--name")) == (folders, runs, runs)


@pytest.mark.parametrize(
    ("binding", "experiment", "message"),
    [
        ("Clustering.c=10", "methods", "Clustering.c does nothing to the docids of these runs"),
        ("Tasks.indexing_rate=8", "ratios", "the experiment ratios sets Tasks.indexing_rate"),
        ("Pretrained.weights='t5'", "sizes", "the experiment sizes sets Pretrained.weights"),
        ("SEED=3", "docids", "the sweep sets SEED itself"),
        ("Docids.default='naive'", "docids", "the sweep sets Docids.default itself"),
        ("Training.learning_rate=0.1", "docids", "Training.learning_rate"),
        ("Codes.size=4", "docids", "Codes.size"),
        ("TRAINSTEPS=4", "docids", "TRAINSTEPS"),
    ],
)
def test_a_binding_that_would_not_be_applied_is_refused(dsi, bucket, binding, experiment, message):
    options = "--root", bucket, "--tfds-dir=tfds", "--experiment", experiment, "--gin", binding
    status, out, notes = dsi("commands", "nq10k", *options, app=sweep.app)
    assert (status, out) == (1, "")
    assert message in notes


def test_nq320k_is_set_beside_the_papers_averages_and_decodes_as_it_did(dsi, commands, bucket):
    options = "nq320k", "--root", bucket, "--experiment=sizes"
    header, base, *_ = rows(dsi, *options)
    assert header[-4:] == ["average@1", "average@10", "peak@1", "peak@10"]
    assert base[-4:] == ["19.7", "43.6", "27.4", "56.6"]
    printed = commands("--experiment=docids", origin=("nq320k", "--tfds-dir=tfds"))
    for words in (*printed["train"], *printed["eval"]):
        assert "--gin_bindings=Decoding.constrained=False" in words

    header, base, *_ = rows(dsi, *options, "--gin=Decoding.constrained=True")
    assert (header[-1], base[1]) == ("p@10", "base-semantic")


def test_a_grid_shares_data_and_queries_and_skips_axes_that_do_nothing(commands, beir):
    options = ["--recipe=paper", "--recipe=qg", "--recipe=keywords", "--recipe=terms"]
    options += ["--docids=semantic", "--docids=naive", "--vary=Clustering.c=[100, 10]"]
    options += ["--vary=Tasks.query_length=[16, 48]", "--seeds=2", "--gin=TRAIN_STEPS=9"]
    printed = commands(*options, origin=("mine", "--source", beir))
    folders = 3 * 3 + 1  # Only semantic docids have clusters, and terms has its own docids.
    assert len(printed["prepare_benchmark"]) == len(printed["cache_tasks"]) == folders
    assert len({str(words) for words in printed["train"]}) == folders * 2 * 2
    borrowing = [words for words in printed["prepare_benchmark"] if "--generated-queries" in words]
    [queries] = after("--generated-queries", borrowing)
    assert (len(borrowing), queries.split("/")[-3]) == (5, "qg-semantic-Clustering.c=100")


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--vary=Tasks.query_length=8", "needs a list of values"),
        ("--vary=Tasks.representation=[set]", "needs a list of values"),
        ("--vary=Pag.look_ahead=[1, 2]", "Pag.look_ahead does nothing"),
        ("--vary=Tasks.query_lenght=[1, 2]", "query_lenght"),
        ("--vary=SEED=[1, 2]", "the sweep sets SEED itself"),
        ("--docids=semantik", "semantik is no file"),
        ("--recipe=keywords", "give --gin TRAIN_STEPS=N"),
    ],
)
def test_an_axis_that_cannot_be_run_is_refused(dsi, bucket, option, message):
    status, out, notes = dsi(
        "commands", "nq10k", "--root", bucket, "--tfds-dir=t", option, app=sweep.app
    )
    assert (status, out) == (1, "")
    assert message in notes


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Decoding.constrained", [True, False]),  # The benchmark overrides the recipe,
        ("T5Config.emb_dim", [512, 768]),  # and so does the model.
        ("T5Config.mlp_activations", [["relu"], ["gelu", "linear"]]),
    ],
)
def test_each_value_of_an_axis_reaches_a_run_of_its_own(commands, name, values):
    runs = commands(f"--vary={name}={values}")["train"]
    for words, value in zip(runs, values, strict=True):
        assert f"--gin_bindings={name}={value}" in words
    assert len({word for words in runs for word in words if "MODEL_DIR" in word}) == 2


def test_a_table_takes_no_length(dsi, bucket):
    status, _, notes = dsi("table", "nq10k", "--root", bucket, "--steps=3", app=sweep.app)
    assert status == 1
    assert "--minutes and --steps are for run" in notes


def test_the_rivals_share_a_budget_and_a_table_with_bm25(dsi, commands, bucket, beir, tmp_path):
    paper, rival = map(set, commands("--experiment=rivals", "--model=tiny")["train"])
    [recipe] = [word for word in rival - paper if "_DIR=" not in word]
    assert recipe.endswith("recipes/dual_encoder.gin")
    table = rows(dsi, "nq10k", "--root", bucket, "--experiment=rivals")
    assert [row[-2] for row in table[1:]] == ["33.9", "16.2", "12.4"]

    options = "mine", "--source", beir, "--root", tmp_path, "--model=tiny", "--experiment=rivals"
    follow(dsi, dsi("commands", *options, app=sweep.app)[1], 0.3)
    assert [(row[1], row[3]) for row in rows(dsi, *options)[1:]] == [
        ("tiny-semantic", "30.0"),
        ("dual_encoder-tiny", "30.0"),
        ("bm25", "100.0"),  # Each test query's words are in its document alone.
    ]
