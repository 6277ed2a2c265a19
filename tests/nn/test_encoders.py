"""The user's choice of encoder, used as its model card asks."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import save_file

from dsi_t5x import DsiError, Index
from dsi_t5x.nn.embedder import Embedder
from dsi_t5x.nn.model_card import read_card
from tests import dummies

NOTES = {
    "volcano": "火山は火口から溶岩と灰を噴き出す。",
    "violin": "Смычок скользит по четырём струнам скрипки.",
    "bread": "الخميرة تجعل العجين ينتفخ قبل خبزه في الفرن.",
}


def test_a_t5_encoder_is_prompted_pooled_and_projected_as_its_files_say(tmp_path):
    torch, transformers = map(pytest.importorskip, ("torch", "transformers"))
    torch.manual_seed(0)
    config = transformers.T5Config(d_model=16, d_kv=4, d_ff=32, num_heads=2, num_layers=1)
    model = transformers.T5EncoderModel(config).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained("google-t5/t5-small")
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    for name, content in {
        "modules.json": [{"path": "1", "type": "Pooling"}, {"path": "2", "type": "Dense"}],
        "1/config.json": {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False},
        "2/config.json": {"out_features": 8, "activation_function": "torch.nn.Tanh"},
        "config_sentence_transformers.json": {"prompts": {"query": "ask: ", "document": "text: "}},
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(json.dumps(content))
    projection = np.random.default_rng(0).normal(0, 0.2, (8, 16)).astype("f4")
    save_file({"linear.weight": projection}, tmp_path / "2/model.safetensors")

    with torch.no_grad():
        states = model(**tokenizer(["text: Lava erupts."], return_tensors="pt")).last_hidden_state
    expected = np.tanh(projection @ states[0, 0].numpy())
    [found] = Embedder.from_pretrained(str(tmp_path)).embed(["Lava erupts."])
    np.testing.assert_allclose(found, expected / np.linalg.norm(expected), atol=1e-5)


@pytest.mark.usefixtures("optimised")
@pytest.mark.parametrize(
    "model",
    [
        "ibm-granite/granite-embedding-30m-english",
        pytest.param("FacebookAI/xlm-roberta-base", marks=pytest.mark.slow),
        pytest.param("intfloat/e5-small-v2", marks=pytest.mark.slow),
    ],
)
def test_an_encoder_gives_sentence_transformers_embeddings(model):
    library = pytest.importorskip("sentence_transformers")
    theirs = library.SentenceTransformer(model, model_kwargs={"dtype": "float32"})
    texts = ["Where is the café?", "Lava erupts.\n\nAsh_fall v1.2 follows.", *NOTES.values()]
    prompt = "passage: " if "e5" in model else None
    expected = theirs.encode(texts, prompt=prompt, normalize_embeddings=True)
    np.testing.assert_allclose(Embedder.from_pretrained(model).embed(texts), expected, atol=1e-5)


def encoder_folder(path, modules="Transformer Pooling", **files):
    """The dummy encoder, with files named as in `files`, where `__` stands for a slash."""
    folder = shutil.copytree(dummies.folder(), path)
    listed = [{"path": f"{i}_{m}", "type": f"st.{m}"} for i, m in enumerate(modules.split())]
    files = {"modules": listed, "1_Pooling__config": {"pooling_mode": "mean"}} | files
    for name, content in files.items():
        (file := folder / f"{name.replace('__', '/')}.json").parent.mkdir(exist_ok=True)
        file.write_text(json.dumps(content))
    return str(folder)


PROMPTED = {"config_sentence_transformers": {"prompts": {"query": "ask: "}}}
BY_DOT = {"config_sentence_transformers": {"similarity_fn_name": "dot"}}


@pytest.mark.parametrize(
    ("modules", "files", "message"),
    [
        ("Transformer Pooling Dense Dense", {}, "has the modules Transformer, Pooling, Dense, De"),
        ("Transformer Pooling LayerNorm", {}, "has the modules"),
        ("Transformer Pooling Dense", {}, "has no 2_Dense/config.json"),
        ("Transformer Pooling Dense", {"2_Dense__config": {"use_residual": True}}, "residual"),
        (
            "Transformer Pooling Dense",
            {"2_Dense__config": {"activation_function": "torch.nn.ReLU"}},
            "with ReLU",
        ),
        ("Transformer Pooling", {"1_Pooling__config": {"pooling_mode": "max"}}, "pools by max"),
        (
            "Transformer Pooling",
            {"1_Pooling__config": {"include_prompt": False}, **PROMPTED},
            "include_prompt",
        ),
        ("Transformer Pooling", BY_DOT, "ranks by dot similarity"),
    ],
)
def test_what_an_encoders_files_ask_for_is_never_ignored(tmp_path, modules, files, message):
    with pytest.raises(DsiError, match=message):
        read_card(encoder_folder(tmp_path / "model", modules, **files))


def test_what_changes_no_ranking_is_accepted(tmp_path):
    files = BY_DOT | {"1_Pooling__config": {"pooling_mode": "cls", "include_prompt": False}}
    files |= {"sentence_bert_config": {"do_lower_case": True}}
    folder = encoder_folder(tmp_path / "model", "Transformer Pooling Normalize", **files)
    assert read_card(folder).encoder.pooling == "cls"


def test_what_an_encoders_files_leave_open_gets_a_note(tmp_path, capsys):
    assert read_card(str(dummies.folder())).encoder.pooling == "mean"
    notes = capsys.readouterr().err
    assert ("no pooling file" in notes, "name no prompts" in notes) == (True, True)

    renamed = encoder_folder(tmp_path / "renamed")
    (tmp_path / "renamed/README.md").write_text("---\nmodel-index:\n- name: e5-small-v2\n---\n")
    assert read_card(renamed)[1:] == ("query:", "passage:")
    assert not capsys.readouterr().err


def test_a_folder_fine_tuned_in_place_makes_its_index_stale(tmp_path, capsys):
    model = shutil.copytree(dummies.folder(), tmp_path / "model")
    options = {"model": "tiny", "prepare_only": True}
    options["gin"] = [*dummies.t5_bindings(), f"Clustering.encoder = '{model}'"]
    for _ in range(2):
        Index.build(["text"], tmp_path / "index", **options)
    assert "is up to date" in capsys.readouterr().err
    save_file({"tuned": np.ones(1)}, model / "model.safetensors")
    with pytest.raises(DsiError, match="differs in: the files of a model's folder"):
        Index.build(["text"], tmp_path / "index", **options)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["intfloat/e5-small-v2", "google-t5/t5-small"])
def test_other_encoders_index_and_search(tmp_path, beir, model):
    index = Index.build(beir, tmp_path, model=model, steps=4)
    assert index.evaluate(beir)["hits@1"] == 1


@pytest.mark.slow
def test_a_multilingual_encoder_finds_other_scripts(tmp_path):
    model = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    index = Index.build(NOTES, tmp_path, model=model, steps=4)
    asked = {"マグマの噴火": "volcano", "музыкальный инструмент": "violin", "baking": "bread"}
    assert [hits[0].id for hits in index.search_many(asked)] == list(asked.values())
