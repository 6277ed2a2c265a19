import shutil

import pytest

from tests.dummies import build_pag
from tests.indexing.folders import NOTES, write


@pytest.fixture
def project(shared_folder, tmp_path):
    """`notes` and their `index`. It is a copy, so a test begins with a project that has moved."""

    def build(folder):
        notes = write(folder / "notes", NOTES | {"old.txt": "x"})
        build_pag(notes, folder / "index", exclude="old.*")
        (folder / "manifest.json").touch()

    return shutil.copytree(shared_folder("project", build), tmp_path / "project")
