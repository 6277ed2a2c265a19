"""Apache Beam for the offline jobs: on this machine, unless the options name another runner."""

import argparse
import functools
import importlib.metadata
import importlib.util
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from typer import Option

from dsi_t5x.errors import DsiError

if TYPE_CHECKING:
    from dsi_t5x.app.store.embeddings import Work

# Beam's default runner first tries to download a binary.
_LOCAL = "--runner=FnApiRunner"
_CHECKOUT = Path(__file__).resolve().parents[2]
PipelineOptions = Annotated[
    list[str] | None,
    Option(metavar="OPTION", help="For Beam, such as --runner=DataflowRunner. May be repeated."),
]
WorkDir = Annotated[
    str | None,
    Option(
        metavar="DIR", help="Keeps embeddings and clusters, where Beam's workers can reach them."
    ),
]


def require_beam() -> None:
    if importlib.util.find_spec("apache_beam") is None:
        raise DsiError("this needs Apache Beam; run: pip install -c constraints.txt '.[t5x]'")


def shared_work(folder: str, options: Sequence[str] | None) -> "Work":
    """With no options this process does the work, so that Beam need not be installed."""
    from dsi_t5x.app.store.embeddings import Work

    return Work(folder, functools.partial(for_each, options) if options else None)


def for_each(options: Sequence[str], items: Sequence[str], work: Callable[[str], None]) -> None:
    """Shares `items` out among Beam's workers, and waits for them."""
    require_beam()
    import apache_beam as beam

    with tempfile.TemporaryDirectory(prefix="dsi-") as scratch:
        installing = installation(options, Path(scratch))
        with beam.Pipeline(argv=[_LOCAL, *installing, *options]) as pipeline:
            _ = pipeline | beam.Create(items, reshuffle=True) | beam.Map(work)


def installation(options: Sequence[str], scratch: Path) -> list[str]:
    """The options by which remote workers install the pinned packages, and then this checkout.

    A worker's image of the user's own is taken to hold them already.
    """
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for name in ("--runner", "--setup_file", "--sdk_container_image"):
        parser.add_argument(name, default="")
    given = parser.parse_known_args(options)[0]
    if given.sdk_container_image or not (given.setup_file or "dataflow" in given.runner.lower()):
        return []
    needed = _needed_packages()
    pins = (_CHECKOUT / "constraints.txt").read_text(encoding="utf-8").splitlines(keepends=True)
    (file := scratch / "requirements.txt").write_text(
        "".join(pin for pin in pins if pin.partition("==")[0] in needed), encoding="utf-8"
    )
    return [
        f"--setup_file={_CHECKOUT / 'setup.py'}",
        f"--requirements_file={file}",
        "--requirements_cache=skip",  # Or this machine would download and upload them all.
    ]


def _needed_packages() -> set[str]:
    """All that the library depends on. `constraints.txt` also pins every extra, such as PyTorch."""
    seen: set[tuple[str, str]] = set()
    waiting = [("dsi-t5x", "")]
    while waiting:
        if (package := waiting.pop()) not in seen:
            seen.add(package)
            for needed in map(Requirement, importlib.metadata.requires(package[0]) or ()):
                if not needed.marker or needed.marker.evaluate({"extra": package[1]}):
                    waiting += [(canonicalize_name(needed.name), e) for e in ("", *needed.extras)]
    return {name for name, _ in seen}
