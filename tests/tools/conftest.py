"""`ram://` stands in for a bucket."""

import uuid

import pytest

from tests.dummies import t5_bindings
from tools import prepare_benchmark


@pytest.fixture
def bucket():
    return f"ram://{uuid.uuid4().hex}"


@pytest.fixture
def data(dsi, beir, bucket):
    arguments = ["mine", "--folder", beir, "--docids", "naive", "--out", f"{bucket}/data"]
    arguments += ["--model=tiny", *(f"--gin={binding}" for binding in t5_bindings())]
    assert dsi(*arguments, app=prepare_benchmark.app)[0] == 0
    return f"{bucket}/data"
