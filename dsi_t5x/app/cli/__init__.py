"""The `dsi` command: it parses, calls the API and prints."""
