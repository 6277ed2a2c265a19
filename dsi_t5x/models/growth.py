"""The interface through which a model takes in documents, and lets them go."""

import dataclasses
from collections.abc import Callable, Sequence, Set

import jax

from dsi_t5x.docids.schemes import Docids
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.models.base import Model
from dsi_t5x.models.passages import Embeddings, Pairs, TokenizedCorpus
from dsi_t5x.nn.params import Params, Tensors


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class NewCorpus:
    """What a new index can be made from. The slow parts are computed only if they are called."""

    passages: TokenizedCorpus
    pairs: Pairs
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
    wanted: Callable[[], Docids]
    """For each new document, the docid that its scheme gives it, or else its neighbour's."""
    seed: int

    def table(self) -> DocidTable:
        """The table in which each new document has the nearest free docid to the one it wants."""
        ids = [document.id for document in self.new.documents]
        return self.old_table.without(self.leaving).extended(ids, self.wanted())


class GrowingModel(Model):
    """By default a document has one docid from a scheme, and new ones get random rows."""

    def passages(self, corpus: TokenizedCorpus) -> TokenizedCorpus:
        """The texts that each get a docid."""
        return corpus

    def begin(self, new: NewCorpus) -> tuple[DocidTable, Callable[[], Params]]:
        """A new index's docids, and the way to its first weights."""
        table = new.chosen_table()

        def weights() -> Params:
            params = self.first_weights(new.pretrained(), table, new.seed)
            return self.warm_start(params, new.passages, table, new.embed, new.seed)

        return table, weights

    def after_training(self, start: Callable[[], Params], trained: Params) -> Params:
        """The trained weights, and any from the start that later documents will need."""
        return trained

    def grow(self, params: Params, addition: Addition) -> tuple[DocidTable, Params]:
        """Docids for the new documents, and weights that have room for them."""
        fresh = self.random_params((table := addition.table()).trie, addition.seed)
        placed = lambda new, old: jax.lax.dynamic_update_slice(new, old, [0] * new.ndim)
        return table, jax.tree.map(placed, fresh, params)

    def unlearn(
        self, params: Params, table: DocidTable, gone: TokenizedCorpus, pairs: Pairs
    ) -> Params:
        """Takes out of shared weights what these passages, which are still in `table`, put in."""
        return params

    def retire(self, table: DocidTable, ids: Removal) -> DocidTable:
        """The table without these documents."""
        return table.without(ids)

    def forget(self, params: Params, table: DocidTable) -> Params:
        """Wipes any weights that belong to removed documents alone."""
        return params
