"""One machine and users' own files: readers, the index, its training loop, search and servers."""
