"""The only package that imports T5X. The files in `gin/runs` wire it in."""

import importlib.util

from dsi_t5x.errors import DsiError

if importlib.util.find_spec("t5x") is None:
    raise DsiError(
        "this needs T5X, which is not on PyPI; in a checkout, run: "
        "pip install -c constraints.txt '.[t5x]' && pip install --no-deps -r requirements-t5x.txt"
    )
