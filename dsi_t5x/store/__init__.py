"""Data folders and model folders. `docs/index-folder.md` describes the format."""
