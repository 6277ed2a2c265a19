"""`python -m dsi_t5x` is `dsi`."""

from dsi_t5x.app.cli.commands import main

main()
