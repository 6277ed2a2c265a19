"""The docstrings of a hundred standard modules, and model-labelled questions that they answer."""

import ast
import csv
import sysconfig
from pathlib import Path

from dsi_t5x.records import Document, Judgement, Query

_HERE = Path(__file__).parent


def module_documents() -> list[Document]:
    """A document for each listed module that this Python has. Modules are parsed, not imported."""
    library = Path(sysconfig.get_path("stdlib"))
    return [
        Document(name, _documentation(path), title=name)
        for name in (_HERE / "modules.txt").read_text(encoding="utf-8").split()
        for path in (library / f"{name}.py", library / name / "__init__.py")
        if path.is_file()
    ]


def questions() -> tuple[list[Query], list[Judgement]]:
    queries, judgements = [], []
    _, *lines = (_HERE / "questions.tsv").read_text(encoding="utf-8").splitlines()
    for number, row in enumerate(csv.DictReader(lines, delimiter="\t")):
        queries.append(Query(f"q{number}", row["question"]))
        judgements += [Judgement(f"q{number}", module) for module in row["modules"].split()]
    return queries, judgements


def _documentation(path: Path) -> str:
    """The module's docstring, then the first paragraph of each public class's and function's."""
    module = ast.parse(path.read_bytes())
    paragraphs = [ast.get_docstring(module) or ""]
    for node in module.body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and not node.name.startswith("_"):
            paragraphs.append((ast.get_docstring(node) or "").partition("\n\n")[0])
    return "\n\n".join(filter(None, paragraphs))
