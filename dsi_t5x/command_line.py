"""How every command of the project starts and ends."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from dsi_t5x import console, own_code
from dsi_t5x.errors import DsiError
from dsi_t5x.memory import keep_freed_memory

Code = Annotated[
    list[str] | None,
    Option(
        metavar="FILE",
        help="A Python file that the index needs. It will be run. May be repeated.",
        callback=lambda files: [own_code.load(file) for file in files or ()],
    ),
]


def new_app(description: str | None = None, completion: bool = False) -> typer.Typer:
    return typer.Typer(
        help=description,
        add_completion=completion,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def run(app: typer.Typer, one_heap: bool = True) -> None:
    """Runs a command. A user's mistake ends it with one line, and no traceback."""
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    sys.unraisablehook = console.report_unraisable
    keep_freed_memory(one_heap)
    try:
        sys.exit(app(standalone_mode=False))
    except typer.TyperException as error:
        _fail(f"{error.format_message().rstrip('.')}; see --help", status=2)
    except DsiError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))


def keep_compiled_programs() -> None:
    """Turns on JAX's cache, in the user's cache folder, before JAX is imported."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "dsi-t5x")
    # A bound needs a time stamp beside each entry, which other programs' entries lack.
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(2**30))
    os.environ.setdefault("DSI_PROGRAMS_DIR", f"{folder}-searches")
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")


def _fail(message: str, status: int = 1) -> None:
    console.note(f"error: {message}")
    sys.exit(status)
