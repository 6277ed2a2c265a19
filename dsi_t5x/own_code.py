"""A user's own function or class, which is written `FILE.py:NAME`.

Only a file that the user names is ever run. An index records the file's bare name, which finds a
file that has been run already, and never runs one.
"""

import hashlib
import inspect
import os
import re
import sys
import types
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from dsi_t5x.errors import DsiError

_REFERENCE = re.compile(r"(.+\.py):(\w+)")
_named: dict[str, tuple[types.ModuleType, str]] = {}
"""The files that have run, each with its module and its version."""


def is_reference(value: object) -> bool:
    return isinstance(value, str) and bool(_REFERENCE.fullmatch(value))


def is_loaded(reference: str) -> bool:
    return reference.rpartition(":")[0] in _named


def load(file: str | os.PathLike[str], imported: Iterable[types.ModuleType] = ()) -> None:
    """Runs a file that the user has named, unless it is `imported` or has run with this text."""
    if not (path := Path(file)).is_file():
        raise DsiError(f"{path} is no file; check the path of your code")
    name = _version(source := path.read_bytes())
    same = (m for m in imported if getattr(m, "__file__", None) and path.samefile(str(m.__file__)))
    if (module := next(same, sys.modules.get(name))) is None:
        module = sys.modules[name] = types.ModuleType(name)
        module.__file__ = str(path.absolute())
        try:
            exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    _named[path.name] = module, name


def adopt(code: str | Callable[..., Any], imported: Iterable[types.ModuleType] = ()) -> str:
    """Returns a reference as an index records it, once the file that the user named has run."""
    if isinstance(code, str):
        file, _, name = code.rpartition(":")
        load(file, imported)
        return f"{Path(file).name}:{name}"
    path = Path(inspect.getfile(module := sys.modules[code.__module__]))
    _named[path.name] = module, _version(path.read_bytes())
    return f"{path.name}:{code.__name__}"


def find(reference: str) -> Any:
    file, _, name = reference.rpartition(":")
    if file not in _named:
        raise DsiError(
            f"the index needs {name} from a file of its maker's, {file}, which is run only if you "
            "name it; give its path as --code, or as Index.load's code"
        )
    module, _ = _named[file]
    if getattr(found := getattr(module, name, None), "__module__", None) != module.__name__:
        raise DsiError(f"{file} defines no function or class {name!r}; check the name")
    return found


def version(reference: str) -> str:
    """Returns what changes when the file is edited."""
    find(reference)
    return _named[reference.rpartition(":")[0]][1]


def choose(name: str, known: Mapping[str, Any], kind: str) -> Any:
    """Returns one of the `known` parts of a kind by its name, or else the user's own."""
    if is_reference(name):
        return find(name)
    if name not in known:
        raise DsiError(
            f"there is no {kind} {name!r}; choose from {', '.join(known)}, or FILE.py:NAME"
        )
    return known[name]


def _version(source: bytes) -> str:
    return f"own_code_{hashlib.sha256(source).hexdigest()}"
