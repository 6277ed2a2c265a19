import itertools
import json

import jax
import numpy as np
import pytest

from dsi_t5x import Document, DsiError, Index
from dsi_t5x.app.corpus.generated import read_generated, read_generated_for
from dsi_t5x.app.generation import query_shards
from dsi_t5x.app.generation.query_sampler import Sampler
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.mixture.batches import batches
from dsi_t5x.mixture.task_data import TaskData
from dsi_t5x.settings import Generation
from tools import generate_queries

MODEL = "google/flan-t5-small"


@pytest.mark.usefixtures("optimised")
def test_sampling_the_likeliest_token_is_transformers_greedy_search(documents):
    transformers = pytest.importorskip("transformers")
    settings = Generation(per_document=2, model=MODEL, top_k=1, document_length=40)
    ours = Sampler.load(settings).queries(
        [*documents[:2], Document("blank", "")], jax.random.key(0)
    )
    assert ours["blank"] == []
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.T5ForConditionalGeneration.from_pretrained(MODEL)
    for document in documents[:2]:
        inputs = tokenizer(f"{settings.prompt} {document.content}", return_tensors="pt")
        [ids] = model.generate(**inputs, max_new_tokens=settings.query_length, do_sample=False)
        assert ours[document.id] == [tokenizer.decode(ids, skip_special_tokens=True)] * 2


def test_shards_are_the_same_whoever_writes_them_and_work_resumes(dsi, beir, tmp_path, monkeypatch):
    monkeypatch.setattr(query_shards, "_DOCUMENTS_PER_SHARD", 4)
    sizes = ["--gin=Generation.per_document=2", "--gin=Generation.query_length=6"]

    def generate(*more):
        options = ["--out", tmp_path, "--model", MODEL, "--gin=Generation.document_length=64"]
        return dsi(beir, *options, *sizes, *more, app=generate_queries.app)

    assert generate("--workers", 2, "--worker", 1)[0] == 0
    [shard] = tmp_path.glob("queries-*")
    written = shard.read_text()
    with pytest.raises(DsiError, match="lacks shards"):
        read_generated(tmp_path)
    assert "2 of 3 shards to do" in generate()[2]
    shard.unlink()
    assert "1 of 3 shards to do" in generate()[2]
    assert shard.read_text() == written
    generated = read_generated(tmp_path)
    assert [len(queries) for queries in generated.values()] == [2] * 12
    assert any(first != second for first, second in generated.values())
    assert "another seed" in generate("--seed", 1)[2]


def test_a_users_file_in_any_of_its_forms(tmp_path, capsys):
    records = [
        {"_id": "a", "queries": ["one", " ", "two"]},
        {"ID": "a", "Query": "three"},
        {"id": 7, "predicted_queries": ["four"]},
        {"_id": "stranger", "text": "five"},
    ]
    (path := tmp_path / "queries.jsonl").write_text("\n\n".join(map(json.dumps, records)))
    assert read_generated_for(path, {"a", "7"}) == {"a": ["one", "two", "three"], "7": ["four"]}
    assert "1 document is not in the corpus: 'stranger'" in capsys.readouterr().err
    with pytest.raises(DsiError, match="no query for a document of the corpus"):
        read_generated_for(path, {"b"})


def test_qg_mixes_openings_chunks_and_generated_queries(tmp_path, tokenizer):
    text = " ".join(map(str, range(200)))
    (path := tmp_path / "queries.jsonl").write_text('{"_id": "0", "queries": ["count"]}')
    options = {"recipe": "qg", "model": "tiny", "generated_queries": path, "prepare_only": True}
    Index.build([text], tmp_path / "data", **options)
    prepared = StoredIndex.open(str(tmp_path / "data"))
    block = itertools.islice(batches(TaskData.of(prepared), 256, seed=0), 8)
    inputs = [row[row != 0].tolist() for rows in block for row in rows["encoder_input_tokens"]]
    [opening], [query] = (
        tokenizer.frame(prompt, tokenizer.encode([words]), 32)
        for prompt, words in (("document:", text), ("query:", "count"))
    )
    shares = np.array([inputs.count(opening), inputs.count(query)]) / len(inputs)
    assert shares == pytest.approx([1 / 4, 2 / 4], abs=0.03)
    assert any(ids[-9:-1] == next(tokenizer.encode([text]))[-8:] for ids in inputs)
