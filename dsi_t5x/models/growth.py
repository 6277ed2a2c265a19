"""The second interface, by which an index on one machine takes in documents and lets them go."""

import dataclasses
from collections.abc import Callable, Sequence, Set
from typing import TYPE_CHECKING, ClassVar

import jax

from dsi_t5x.docids.table import DocidTable
from dsi_t5x.errors import DsiError
from dsi_t5x.models.base import Model
from dsi_t5x.models.passages import Embeddings, Pairs, TokenizedCorpus
from dsi_t5x.nn.params import Params, Tensors

if TYPE_CHECKING:
    from dsi_t5x.nn.embedder import Embedder


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class NewCorpus:
    """What a new index can be made from. The slow parts are computed only if they are called."""

    passages: TokenizedCorpus
    pairs: Callable[[], Pairs]
    pretrained: Callable[[], Tensors]
    embed: Callable[..., Embeddings]
    """Embeds the passages with an `Embedder`, or if it is given none, with `Clustering.encoder`."""
    chosen_table: Callable[[], DocidTable]
    """The docids of the scheme or the file that the user chose."""
    seed: int


@dataclasses.dataclass(frozen=True)
class Removal:
    """Documents on their way out of an index, or about to be replaced. It contains their ids."""

    ids: Set[str]
    passages: TokenizedCorpus
    pairs: Pairs
    kept_texts: Sequence[str] = ()
    """Those of the documents and the queries that the index will hold."""

    def __contains__(self, name: object) -> bool:
        return name in self.ids


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Addition:
    """Documents on their way into an index."""

    old_table: DocidTable
    leaving: Removal
    new: TokenizedCorpus
    whole: Callable[[], TokenizedCorpus]
    """All that the index will hold, with the new passages last."""
    pairs: Pairs
    wanted: Callable[[], Sequence[Sequence[object]]]
    """For each new document, the docid that its scheme gives it, or else its neighbour's."""
    seed: int

    def table(self) -> DocidTable:
        """Gives each new document the nearest free docid to the one that it wants."""
        ids = [document.id for document in self.new.documents]
        return self.old_table.without(self.leaving).extended(ids, self.wanted())


class GrowingModel(Model):
    """By default a document has one docid from a scheme, and new ones get random rows."""

    docid_kind: ClassVar[str | None] = None
    """The name of its docids, if `begin` computes them in place of those that the user chose."""
    beams_at_once: ClassVar[int] = 320
    """The beams of all the queries in a batch, at which a CPU searches fastest."""

    def passages(self, corpus: TokenizedCorpus) -> TokenizedCorpus:
        """Returns the texts that each get a docid."""
        return corpus

    def begin(self, new: NewCorpus) -> tuple[DocidTable, Params]:
        """Makes a new index's docids, and any initial weights that are computed with them."""
        return new.chosen_table(), {}

    def embedder(self, params: Params, for_queries: bool) -> "Embedder":
        """Returns the network's encoder, as it reads a query or a document."""
        raise DsiError("this model has no encoder to embed with")

    def after_training(self, start: Callable[[], Params], trained: Params) -> Params:
        """Returns the trained weights, and any from the start that later documents will need."""
        return trained

    def grow(self, params: Params, addition: Addition) -> tuple[DocidTable, Params]:
        """Returns docids for the new documents, and weights that have room for them."""
        fresh = self.random_params((table := addition.table()).trie, addition.seed)
        placed = lambda new, old: jax.lax.dynamic_update_slice(new, old, [0] * new.ndim)
        return table, fresh | {n: jax.tree.map(placed, fresh[n], old) for n, old in params.items()}

    def unlearn(
        self, params: Params, table: DocidTable, gone: TokenizedCorpus, pairs: Pairs
    ) -> Params:
        """Takes out of shared weights what these passages, which are still in `table`, put in."""
        return params

    def retire(self, table: DocidTable, ids: Removal) -> DocidTable:
        """Returns the table without these documents."""
        return table.without(ids)

    def forget(self, params: Params, table: DocidTable) -> Params:
        """Wipes any weights that belong to removed documents alone."""
        return params
