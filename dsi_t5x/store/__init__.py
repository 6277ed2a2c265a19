"""The index folder. `docs/index-folder.md` describes the format."""
