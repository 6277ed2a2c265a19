"""Runs a T5X program on one of several hosts: python -m tools.on_hosts t5x.eval --gin_file=..."""

import runpy
import sys
from typing import Annotated

from typer import Argument, Option

from dsi_t5x.command_line import new_app, run

app = new_app()


@app.command(context_settings={"allow_interspersed_args": False})
def on_hosts(
    program: Annotated[
        list[str], Argument(help="t5x.train, t5x.eval or t5x.infer, and its flags.")
    ],
    address: Annotated[str | None, Option(metavar="HOST:PORT", help="Of the first host.")] = None,
    count: Annotated[int | None, Option(help="How many hosts there are.")] = None,
    index: Annotated[int | None, Option(help="Which of them this is, from 0.")] = None,
) -> None:
    """Start JAX's distributed service, then the program. A TPU slice needs none of the options.

    Orbax needs the service, which must start before JAX is used, and t5x.eval has no flag for it.
    """
    import jax

    jax.distributed.initialize(address, count, index)
    sys.argv = program
    runpy.run_module(program[0], run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    run(app)
