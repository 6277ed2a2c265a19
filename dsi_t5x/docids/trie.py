"""The docids as a trie of flat arrays, which a jitted loop can walk with gathers."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

END = 0
"""The token that follows a docid shorter than the longest, and pads it in arrays."""
ROOT = 0
NONE = -1
"""No node, or no document."""
OWNERS = "owners"
_WORTH_A_LOOP = 512
"""The children that each beam is spared in a search."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class Trie:
    """Node `n` has the children `child[first_slot[n] : first_slot[n + 1]]`.

    Nodes are numbered as they first appear in the table, row by row, so new docids leave the old
    nodes their numbers and their slots. The docids `[[1, 2], [1, 3], [4, END]]` give

              0           token      = [END, 1, 2, 3, 4]      the edge that leads to each node
            1/ \\4         document   = [NONE, NONE, 0, 1, 2]  the table's row, at a leaf
            1   4         first_slot = [0, 2, 4, 4, 4, 4]
          2/ \\3           child      = [1, 4, 2, 3]
          2   3

    The arrays are a pytree's leaves, so they reach a jitted function as arguments.
    """

    token: Int[Array, " nodes"]
    document: Int[Array, " nodes"]
    first_slot: Int[Array, " nodes+1"]
    child: Int[Array, " edges"]
    depth: int = dataclasses.field(metadata={"static": True})
    root_width: int = dataclasses.field(metadata={"static": True})
    width: int = dataclasses.field(metadata={"static": True})
    """The most children of any node below the root."""
    tail_level: int = dataclasses.field(default=0, metadata={"static": True})
    tail_width: int = dataclasses.field(default=0, metadata={"static": True})
    """Unless it is 0, the most children of any node from `tail_level` down."""
    num_tokens: int = dataclasses.field(metadata={"static": True})
    """The size of the docids' vocabulary, END included."""
    extras: dict[str, Int[Array, "..."]] = dataclasses.field(default_factory=dict)
    """The table's."""

    @classmethod
    def build(
        cls,
        docids: Int[np.ndarray, "documents depth"],
        paths: Int[np.ndarray, "documents depth"] | None = None,
        live: Int[np.ndarray, " n"] | None = None,
    ) -> Self:
        """Returns the trie of distinct, prefix-free docids, padded with END.

        All rows number the nodes, and only nodes on the way to a `live` row can be reached.
        """
        paths = node_paths(docids) if paths is None else paths
        count = paths.max() + 1
        token, parent = np.full(count, END), np.full(count, ROOT)
        on_path = paths != NONE
        token[paths[on_path]] = docids[on_path]
        parent[paths[:, 1:][on_path[:, 1:]]] = paths[:, :-1][on_path[:, 1:]]

        rows = np.arange(len(docids)) if live is None else live
        document = np.full(count, NONE)
        document[paths[rows].max(axis=1)] = rows
        reached = np.flatnonzero(np.bincount(paths[rows][on_path[rows]]))
        widths = np.bincount(parent[reached], minlength=count)
        arrays = {
            "token": token,
            "document": document,
            "first_slot": np.append(0, np.cumsum(widths)),
            "child": reached[np.argsort(parent[reached], kind="stable")],
        }
        return cls(
            **{name: jax.device_put(array.astype(np.int32)) for name, array in arrays.items()},
            depth=docids.shape[1],
            root_width=int(widths[ROOT]),
            width=int(widths[1:].max()),
            num_tokens=int(token.max()) + 1,
            **_tail(np.append(widths, 0)[paths[:, :-1]].max(axis=0)),
        )

    @property
    def owners(self) -> Int[Array, " rows"] | None:
        """If any document has several docids: for each row, its document's first row."""
        return self.extras.get(OWNERS)

    @property
    def spans(self) -> Int[Array, "rows 2"] | None:
        """If docids are of passages: where each row's passage is in its document's text."""
        return self.extras.get("spans")

    @property
    def words(self) -> Int[Array, " words"] | None:
        """If docids have sets: the corpus's words, in ascending order."""
        return self.extras["words"] if len(self.extras.get("words", ())) > 1 else None

    def arrays(self) -> dict[str, Array]:
        """Returns the arrays by name, for a checkpoint."""
        fields = ("token", "document", "first_slot", "child")
        return {name: getattr(self, name) for name in fields} | self.extras

    def with_arrays(self, arrays: Mapping[str, Any]) -> Self:
        remaining = dict(arrays)
        extras = {name: remaining.pop(name) for name in self.extras}
        return dataclasses.replace(self, **remaining, extras=extras)

    def restricted(self, rows: Int[np.ndarray, " rows"]) -> Self:
        """Returns the trie in which only these rows can be reached.

        Its arrays keep their shapes.
        """
        document, first_slot, child = map(np.asarray, (self.document, self.first_slot, self.child))
        widths, parent = np.diff(first_slot), np.zeros(len(document), np.int32)
        parent[child[: first_slot[-1]]] = np.repeat(np.arange(len(widths)), widths)
        is_open = np.isin(document, rows, kind="table")
        nodes: np.ndarray = np.flatnonzero(is_open)
        for _ in range(self.depth):
            is_open[nodes := parent[nodes]] = True
        child, document = np.where(is_open[child], child, NONE), np.where(is_open, document, NONE)
        return dataclasses.replace(
            self, child=jax.device_put(child), document=jax.device_put(document)
        )

    def padded(self, length: Callable[[int], int]) -> Self:
        """Pads each array with its last item, up to `length` of its size."""

        def pad(array: Array, size: int) -> Array:
            widths = [(0, size - len(array))] + [(0, 0)] * (array.ndim - 1)
            return jax.device_put(np.pad(np.asarray(array), widths, "edge"))

        nodes = length(len(self.token))
        sizes = {"token": nodes, "document": nodes, "child": nodes, "first_slot": nodes + 1}
        sizes |= {name: length(len(array)) for name, array in self.extras.items()}
        return self.with_arrays({n: pad(array, sizes[n]) for n, array in self.arrays().items()})

    def children(self, nodes: Int[Array, "*shape"], width: int) -> Int[Array, "*shape width"]:
        """Returns each node's first `width` children, then NONE. NONE has no children."""
        slots = self.first_slot[nodes][..., None] + jnp.arange(width)
        in_use = (nodes != NONE)[..., None] & (slots < self.first_slot[nodes + 1][..., None])
        return jnp.where(in_use, self.child.take(slots, mode="clip"), NONE)

    def is_leaf(self, nodes: Int[Array, "*shape"]) -> Bool[Array, "*shape"]:
        return self.document[nodes] != NONE

    def tokens(self, nodes: Int[Array, "*shape"]) -> Int[Array, "*shape"]:
        """Returns the token on the edge into each node."""
        return self.token[nodes]

    def documents(self, nodes: Int[Array, "*shape"]) -> Int[Array, "*shape"]:
        """Returns the table's row at each leaf, and NONE elsewhere."""
        return jnp.where(nodes == NONE, NONE, self.document[nodes])

    def walk(self, docids: Int[Array, "*shape depth"]) -> Int[Array, "*shape depth"]:
        """Returns the node after each token.

        END stays where it is, and a wrong turn leads to NONE.
        """
        nodes, path = jnp.full(docids.shape[:-1], ROOT), []
        for level in range(self.depth):
            wanted = docids[..., level]
            children = self.children(nodes, self.width if level else self.root_width)
            matches = jnp.where(self.token[children] == wanted[..., None], children, NONE)
            nodes = jnp.where(wanted == END, nodes, matches.max(axis=-1, initial=NONE))
            path.append(nodes)
        return jnp.stack(path, axis=-1)

    def find(self, docids: Int[Array, "*shape depth"]) -> Int[Array, "*shape"]:
        """Returns the document that each sequence of tokens names, or NONE."""
        return self.documents(self.walk(docids)[..., -1])


def _tail(widths: Int[np.ndarray, " levels"]) -> dict[str, Any]:
    """Plans a second loop from the widths of levels 1 and on, if it repays its compilation."""
    below = np.maximum.accumulate(np.maximum(widths, 1)[::-1])[::-1]
    saved = (below[:1] - below) * np.arange(len(below), 0, -1)
    if not saved.size or saved[best := int(saved.argmax())] < _WORTH_A_LOOP:
        return {}
    return {"tail_level": best + 1, "tail_width": int(below[best])}


def node_paths(docids: Int[np.ndarray, "documents depth"]) -> Int[np.ndarray, "documents depth"]:
    """Returns the nodes along each docid, then NONE. A node's number is above its parent's."""
    first_rows = _first_rows(docids)
    is_new = first_rows == np.arange(len(docids))[:, None]
    number = np.cumsum(is_new, dtype=np.int32).reshape(docids.shape)
    return np.where(first_rows == NONE, NONE, np.take_along_axis(number, first_rows, axis=0))


def _first_rows(docids: Int[np.ndarray, "documents depth"]) -> Int[np.ndarray, "documents depth"]:
    """Returns the first row that shares each prefix of each docid, or NONE past the docid's end."""
    first_rows = np.full(docids.shape, NONE, np.int32)
    prefixes = np.zeros(len(docids), np.int64)
    for level, tokens in enumerate(docids.T):
        keys = prefixes * (int(tokens.max()) + 1) + tokens
        _, first, prefixes = np.unique(keys, return_index=True, return_inverse=True)
        first_rows[:, level] = np.where(tokens == END, NONE, first[prefixes])
    return first_rows
