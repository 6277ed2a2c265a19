"""`python -m dsi_t5x` is `dsi`."""

from dsi_t5x.cli.commands import main

main()
