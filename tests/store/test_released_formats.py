import json
import shutil

import pytest

from dsi_t5x import Index
from tests.stored.make import QUERY, STORED


@pytest.mark.parametrize(
    "stored",
    sorted(STORED.glob("version-*/*/")),
    ids=lambda path: f"{path.parent.name}-{path.name}",
)
def test_an_index_of_each_format_version_opens_whole(stored, tmp_path):
    expected = json.loads((stored.parent / "hits.json").read_text())[stored.name]
    index = Index.load(shutil.copytree(stored, tmp_path / "index"))
    hits = index.search(QUERY, k=20)
    found = [{name: getattr(hit, name) for name in expected[0]} for hit in hits]
    assert all(hit.text[hit.passage.start : hit.passage.end] == hit.passage.text for hit in hits)
    assert found == [hit | {"score": pytest.approx(hit["score"], abs=1e-3)} for hit in expected]
    assert (len(found), index.info()["training_queries"]) == (12, 2)
    index.remove("comet")
    assert len(index) == 11
