"""To and from Transformers, whose constrained `generate` is the oracle."""

import csv
import json

import numpy as np
import pytest

from dsi_t5x import DsiError, Index
from tests.dummies import TOPICS
from tools import convert_checkpoint

torch, transformers = map(pytest.importorskip, ("torch", "transformers"))
QUERIES = ["lava and ash", "who borrows books from the shelves"]


def generated(folder, table, text, steps=None):
    """Every document with its score, best first. Without `steps`, each docid ends in `</s>`."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.T5ForConditionalGeneration.from_pretrained(folder).eval()
    with table.open(encoding="utf-8") as file:
        rows = list(csv.reader(file, delimiter="\t"))[1:]
    spelt = lambda own: (
        tokenizer.convert_tokens_to_ids(own.split())
        if "<" in own
        else tokenizer(own).input_ids[:-1]
    )
    docids = {(*spelt(own), 1)[:steps]: name for name, own in rows}
    allowed = lambda _, ids: (
        [
            d[len(ids) - 1]
            for d in docids
            if d[: len(ids) - 1] == tuple(ids[1:].tolist()) and d[len(ids) - 1 :]
        ]
        or [0]
    )
    found = model.generate(
        torch.tensor([[*tokenizer(text, add_special_tokens=False).input_ids, 1]]),
        prefix_allowed_tokens_fn=allowed,
        num_beams=len(docids),
        num_return_sequences=len(docids),
        length_penalty=0.0,
        max_new_tokens=steps or 20,
        return_dict_in_generate=True,
        output_scores=True,
    )
    names = [
        next(n for d, n in docids.items() if tuple(ids[1:][: len(d)]) == d)
        for ids in found.sequences.tolist()
    ]
    return names, found.sequences_scores.numpy()


def assert_same_hits(index, text, names, scores):
    hits = index.search(text, len(TOPICS))
    assert [hit.id for hit in hits] == names
    np.testing.assert_allclose([hit.score for hit in hits], scores, atol=2e-3)


@pytest.mark.parametrize(
    "gin", [[], ["T5Config.logits_via_embedding = True", "T5Config.mlp_activations = ('relu',)"]]
)
def test_transformers_generates_our_hits(dsi, tmp_path, gin):
    index = Index.build(TOPICS, tmp_path / "index", model="tiny", docids="naive", steps=0, gin=gin)
    out = tmp_path / "model"
    status, _, notes = dsi(
        "to-transformers", tmp_path / "index", "--out", out, app=convert_checkpoint.app
    )
    assert status == 0, notes
    for text in QUERIES:
        assert_same_hits(
            index, text, *generated(out, out / "docids.tsv", f"query: {text}", steps=2)
        )


def test_another_kind_of_index_is_not_converted(dsi, pag, tmp_path):
    notes = dsi("to-transformers", pag, "--out", tmp_path / "out", app=convert_checkpoint.app)[2]
    assert ("no trained T5 with a trie" in notes, list(tmp_path.iterdir())) == (True, [])


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    """A small T5, whose docids are numbers, titles that begin alike, and tokens of its own."""
    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained("google-t5/t5-small")
    tokenizer.add_tokens(["<a_1>", "<b_7>"])
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 32, "num_heads": 2, "num_layers": 1}
    config = transformers.T5Config(vocab_size=len(tokenizer), decoder_start_token_id=0, **sizes)
    folder = tmp_path_factory.mktemp("theirs")
    transformers.T5ForConditionalGeneration(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    docids = [
        "1",
        "12",
        "123456",
        "3 7",
        "3 7 41",
        "Super Bowl",
        "Super Bowl 50",
        "Étude",
        "<a_1> <b_7>",
        "<b_7> <a_1>",
        "0",
        "x",
    ]
    rows = "".join(f"{name}\t{docid}\n" for name, docid in zip(TOPICS, docids, strict=True))
    (folder / "docids.tsv").write_text("id\tdocid\n" + rows, encoding="utf-8")
    return folder


def test_a_trained_t5_becomes_an_index_with_its_own_ranking(dsi, theirs, tmp_path):
    table = theirs / "docids.tsv"
    index = Index.build(TOPICS, tmp_path / "index", model=theirs, docids=table, steps=0)
    assert index.info()["training"]["steps"] == 0
    assert (
        dsi(
            "to-transformers",
            tmp_path / "index",
            "--out",
            tmp_path / "back",
            app=convert_checkpoint.app,
        )[0]
        == 0
    )
    for text in QUERIES:
        assert_same_hits(index, text, *generated(theirs, table, text))
        assert_same_hits(
            index, text, *generated(tmp_path / "back", tmp_path / "back/docids.tsv", text)
        )

    with pytest.raises(DsiError, match="give the new ones as --docids"):
        index.add({"tea": "Steep the leaves."})
    before = index.score(TOPICS["comet"], ["comet"])
    index.train(steps=10)
    assert index.score(TOPICS["comet"], ["comet"]) > before


def test_a_letter_model_ranks_a_history_as_it_does_under_generate(tmp_path):
    """LETTER joins the docids of the last 20 items into one text, which ends in one `</s>`."""
    docids = {
        str(item): [f"<a_{item % 2}>", f"<b_{item % 3}>", f"<c_{item % 5}>", f"<d_{item}>"]
        for item in range(len(TOPICS))
    }
    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained("google-t5/t5-small")
    tokenizer.add_tokens(sorted({token for docid in docids.values() for token in docid}))
    sizes = {"d_model": 128, "d_kv": 64, "d_ff": 1024, "num_heads": 6, "num_layers": 4}
    config = transformers.T5Config(vocab_size=len(tokenizer), decoder_start_token_id=0, **sizes)
    transformers.T5ForConditionalGeneration(config).save_pretrained(model := tmp_path / "model")
    tokenizer.save_pretrained(model)
    rows = "".join(f"{item}\t{' '.join(docid)}\n" for item, docid in docids.items())
    (table := tmp_path / "docids.tsv").write_text("id\tdocid\n" + rows)
    (own_table := tmp_path / "Shop.index.json").write_text(json.dumps(docids))
    (histories := tmp_path / "Shop.inter.json").write_text(json.dumps({0: [*range(len(docids))]}))

    options = {"recipe": "tiger", "model": model, "docids": own_table, "steps": 0}
    index = Index.build(histories, tmp_path / "index", **options)
    for history in (["3"], ["7", "0", "11"], [*"0000000000", *"12345678912345678912"]):
        text = "".join(token for item in history[-20:] for token in docids[item])
        assert_same_hits(index, " ".join(history), *generated(model, table, text))
