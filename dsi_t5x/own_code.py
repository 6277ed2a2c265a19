"""A user's own loss, docid scheme or model, which is written `FILE.py:NAME`.

Only a file that the user names is ever run. An index records the file's bare name, which finds a
file that has been run already, and never runs one.
"""

import hashlib
import os
import re
import sys
import types
from pathlib import Path
from typing import Any

from dsi_t5x.errors import DsiError

_REFERENCE = re.compile(r"(.+\.py):(\w+)")
_named: dict[str, types.ModuleType] = {}


def is_reference(value: object) -> bool:
    return isinstance(value, str) and bool(_REFERENCE.fullmatch(value))


def is_loaded(reference: str) -> bool:
    return reference.rpartition(":")[0] in _named


def load(file: str | os.PathLike[str]) -> None:
    """Runs a file that the user has named, unless it has run with this very text."""
    if not (path := Path(file)).is_file():
        raise DsiError(f"{path} is no file; check the path of your code")
    source = path.read_bytes()
    name = f"own_code_{hashlib.sha256(source).hexdigest()}"
    if (module := sys.modules.get(name)) is None:
        module = sys.modules[name] = types.ModuleType(name)
        module.__file__ = str(path.absolute())
        try:
            exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    _named[path.name] = module


def adopt(reference: str) -> str:
    """Runs the file of a reference that the user wrote, and returns it as an index records it."""
    file, _, name = reference.rpartition(":")
    load(file)
    return f"{Path(file).name}:{name}"


def find(reference: str) -> Any:
    file, _, name = reference.rpartition(":")
    if (module := _named.get(file)) is None:
        raise DsiError(
            f"the index needs {name} from a file of its maker's, {file}, which is run only if you "
            "name it; give its path as --code, or as Index.load's code"
        )
    if getattr(found := getattr(module, name, None), "__module__", None) != module.__name__:
        raise DsiError(f"{file} defines no function or class {name!r}; check the name")
    return found


def version(reference: str) -> str:
    """What changes when the file is edited."""
    return find(reference).__module__
