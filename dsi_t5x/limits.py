"""The most that input may hold. Each is above real use, and docs/inputs.md states it."""

RECORD_CHARACTERS = 64_000_000
"""One line, row or JSON value. SQuAD's training set is a single value of 42 million."""
DOCUMENT_CHARACTERS = 8_000_000
FILE_BYTES = 256_000_000
"""A file that is one document, such as a PDF."""
TAGS = 2_000_000
"""In a page of HTML or a Word file. A parser holds some hundreds of bytes for each."""
QUERY_CHARACTERS = 100_000
ID_CHARACTERS = 4_096
NESTING = 100
K = 1_000
HISTORY = 50
"""The latest items that a stored query keeps of its user's history."""
SIZE = 2**20
"""A setting that is the length of an array, such as a batch's."""

_EXPANSION = 100
_ALWAYS_UNPACKED = 64_000_000


def unpacked_bytes(packed_bytes: int) -> int:
    """Returns what a compressed file may hold.

    Text shrinks to a third or so, and HTML to a tenth.
    """
    return max(_ALWAYS_UNPACKED, _EXPANSION * packed_bytes)
